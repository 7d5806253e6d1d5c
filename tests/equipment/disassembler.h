// LLVM's tables and its disassembler for one GPU.
#pragma once

#include <llvm/ADT/StringExtras.h>
#include <llvm/MC/MCAsmInfo.h>
#include <llvm/MC/MCContext.h>
#include <llvm/MC/MCDisassembler/MCDisassembler.h>
#include <llvm/MC/MCInst.h>
#include <llvm/MC/MCInstrInfo.h>
#include <llvm/MC/MCRegisterInfo.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/MCTargetOptions.h>
#include <llvm/MC/TargetRegistry.h>

using namespace llvm;

extern "C" void LLVMInitializeAMDGPUTargetInfo();
extern "C" void LLVMInitializeAMDGPUTargetMC();
extern "C" void LLVMInitializeAMDGPUDisassembler();

// Its parts live as long as the program.
struct Processor {
    Triple triple{"amdgcn-amd-amdhsa"};
    const Target *target;
    const MCRegisterInfo *registers;
    const MCInstrInfo *opcodes;
    const MCSubtargetInfo *subtarget;
    const MCAsmInfo *assembly;
    MCContext *context;
    const MCDisassembler *disassembler;

    Processor(StringRef name, StringRef features) {
        LLVMInitializeAMDGPUTargetInfo();
        LLVMInitializeAMDGPUTargetMC();
        LLVMInitializeAMDGPUDisassembler();
        std::string error;
        target = TargetRegistry::lookupTarget(triple, error);
        registers = target->createMCRegInfo(triple);
        opcodes = target->createMCInstrInfo();
        subtarget = target->createMCSubtargetInfo(triple, name, features);
        assembly = target->createMCAsmInfo(*registers, triple, MCTargetOptions());
        context = new MCContext(triple, assembly, registers, subtarget);
        disassembler = target->createMCDisassembler(*subtarget, *context);
    }
};
