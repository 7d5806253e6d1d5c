// effects PROCESSOR FEATURES
// For each line of hexadecimal machine code, prints the registers that LLVM says it reads, a semicolon, and
// those that it writes. Tied and implicit operands are among them.
#include <iostream>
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
#include <llvm/Support/raw_ostream.h>

using namespace llvm;

extern "C" void LLVMInitializeAMDGPUTargetInfo();
extern "C" void LLVMInitializeAMDGPUTargetMC();
extern "C" void LLVMInitializeAMDGPUDisassembler();

int main(int, char **words) {
    LLVMInitializeAMDGPUTargetInfo();
    LLVMInitializeAMDGPUTargetMC();
    LLVMInitializeAMDGPUDisassembler();
    Triple triple("amdgcn-amd-amdhsa");
    std::string error;
    const Target *target = TargetRegistry::lookupTarget(triple, error);
    const MCRegisterInfo *registers = target->createMCRegInfo(triple);
    const MCInstrInfo *opcodes = target->createMCInstrInfo();
    const MCSubtargetInfo *subtarget = target->createMCSubtargetInfo(triple, words[1], words[2]);
    MCContext context(triple, target->createMCAsmInfo(*registers, triple, {}), registers, subtarget);
    const MCDisassembler *disassembler = target->createMCDisassembler(*subtarget, context);

    for (std::string line; std::getline(std::cin, line);) {
        MCInst instruction;
        uint64_t size;
        if (!disassembler->getInstruction(instruction, size, arrayRefFromStringRef(fromHex(line)), 0, nulls())) {
            errs() << line << " is no instruction\n";
            return EXIT_FAILURE;
        }
        const MCInstrDesc &description = opcodes->get(instruction.getOpcode());
        auto print = [&](unsigned first, unsigned end, ArrayRef<MCPhysReg> implicit) {
            for (unsigned place = first; place < end; ++place)
                if (instruction.getOperand(place).isReg())
                    outs() << " " << registers->getName(instruction.getOperand(place).getReg());
            for (MCPhysReg each : implicit)
                outs() << " implicit_" << registers->getName(each);
        };
        print(description.getNumDefs(), instruction.getNumOperands(), description.implicit_uses());
        outs() << ";";
        print(0, description.getNumDefs(), description.implicit_defs());
        outs() << "\n";
    }
}
