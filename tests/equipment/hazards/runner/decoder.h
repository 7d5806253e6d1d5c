// Machine code as LLVM's disassembler reads it.
#pragma once

#include "image.h"
#include <llvm/ADT/StringExtras.h>
#include <llvm/MC/MCAsmInfo.h>
#include <llvm/MC/MCContext.h>
#include <llvm/MC/MCDisassembler/MCDisassembler.h>
#include <llvm/MC/MCExpr.h>
#include <llvm/MC/MCInst.h>
#include <llvm/MC/MCInstPrinter.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Target/TargetMachine.h>

constexpr unsigned WORD = 4;

struct Decoded {
    uint64_t address;
    MCInst encoded;
};

// A literal that could have been an inline constant is an expression, as in lit(0x1).
inline int64_t valueOf(const MCOperand &operand) {
    int64_t value = operand.isImm() ? operand.getImm() : 0;
    if (operand.isExpr())
        operand.getExpr()->evaluateAsAbsolute(value);
    return value;
}

// What LLVM needs to be told for a target such as gfx906:xnack-.
struct Subtarget {
    std::string processor, features;

    Subtarget(StringRef target, unsigned waveSize) : features("+wavefrontsize" + std::to_string(waveSize)) {
        SmallVector<StringRef> parts;
        target.split(parts, ':');
        processor = parts.front();
        for (StringRef setting : drop_begin(parts))
            features += ("," + setting.take_back() + setting.drop_back()).str();
    }
};

class Decoder {
public:
    Decoder(const TargetMachine &machine, const Subtarget &subtarget)
        : info(describe(machine, subtarget)),
          context(machine.getTargetTriple(), machine.getMCAsmInfo(), machine.getMCRegisterInfo(), info.get()),
          disassembler(machine.getTarget().createMCDisassembler(*info, context)),
          printer(machine.getTarget().createMCInstPrinter(machine.getTargetTriple(), 0,
                                                          *machine.getMCAsmInfo(), *machine.getMCInstrInfo(),
                                                          *machine.getMCRegisterInfo())) {}

    std::vector<Decoded> decode(const Routine &routine) const {
        std::vector<Decoded> instructions;
        instructions.reserve(routine.code.size() / WORD);
        for (uint64_t offset = 0, size; offset < routine.code.size(); offset += size) {
            Decoded &next = instructions.emplace_back(Decoded{routine.address + offset, {}});
            if (disassembler->getInstruction(next.encoded, size, routine.code.drop_front(offset),
                                             next.address, nulls()) == MCDisassembler::Fail)
                refuse(routine.name + ": the word at 0x" + utohexstr(next.address, true) + " is not a " +
                       info->getCPU() + " instruction");
        }
        return instructions;
    }

    std::string text(const Decoded &instruction) const {
        std::string text;
        raw_string_ostream stream(text);
        printer->printInst(&instruction.encoded, instruction.address, "", *info, stream);
        return StringRef(text).trim().str();
    }

private:
    std::unique_ptr<MCSubtargetInfo> info;
    MCContext context;
    std::unique_ptr<MCDisassembler> disassembler;
    std::unique_ptr<MCInstPrinter> printer;

    static MCSubtargetInfo *describe(const TargetMachine &machine, const Subtarget &subtarget) {
        MCSubtargetInfo *info = machine.getTarget().createMCSubtargetInfo(
            machine.getTargetTriple(), subtarget.processor, subtarget.features);
        if (info->checkFeatures(
                "+true16")) // LLVM 22 leaves it off for gfx12, and then cannot read v_mov_b16.
            info->ApplyFeatureFlag("+real-true16");
        return info;
    }
};
