// effects PROCESSOR FEATURES
//   For each line of hexadecimal machine code, prints LLVM's description in three parts, with semicolons between:
//   the registers that it reads, those that it writes, and its flags. Tied and implicit operands are among them.
// effects PROCESSOR FEATURES list
//   Prints the machine code of one instruction for each of LLVM's opcodes that the processor decodes.
#include "disassembler.h"
#include <iostream>
#include <llvm/MC/MCCodeEmitter.h>
#include <llvm/MC/MCFixup.h>
#include <llvm/Support/raw_ostream.h>
#include <map>

namespace {
const MCRegisterInfo *registers;
const MCInstrInfo *opcodes;
const MCSubtargetInfo *subtarget;
const MCDisassembler *disassembler;

bool decode(StringRef code, MCInst &instruction) {
    uint64_t size;
    return disassembler->getInstruction(instruction, size, arrayRefFromStringRef(code), 0, nulls());
}

void describe(const MCInst &instruction) {
    const MCInstrDesc &description = opcodes->get(instruction.getOpcode());
    auto print = [&](unsigned first, unsigned end, ArrayRef<MCPhysReg> implicit) {
        for (unsigned place = first; place < end; ++place)
            if (instruction.getOperand(place).isReg())
                outs() << " " << registers->getName(instruction.getOperand(place).getReg());
        for (MCPhysReg each : implicit)
            outs() << " implicit_" << registers->getName(each);
        outs() << ";";
    };
    print(description.getNumDefs(), instruction.getNumOperands(), description.implicit_uses());
    print(0, description.getNumDefs(), description.implicit_defs());
    // The last ones are the bits of SIInstrFlags, whose header is not installed.
    auto has = [&](int bit) { return bool(description.TSFlags >> bit & 1); };
    const std::pair<const char *, bool> flags[] = {
        {"load", description.mayLoad()}, {"store", description.mayStore()}, {"branch", description.isBranch()},
        {"call", description.isCall()}, {"return", description.isReturn()}, {"barrier", description.isBarrier()},
        {"salu", has(0)}, {"valu", has(1)}, {"transcendental", has(16)}, {"buffer", has(17) || has(18)},
        {"smem", has(19)}, {"image", has(20) || has(21) || has(22)}, {"export", has(23)}, {"flat", has(24)},
        {"lds", has(25)},
    };
    for (auto [name, is_set] : flags)
        if (is_set)
            outs() << " " << name;
    outs() << "\n";
}

// A register of the class that, as far as there is room, overlaps none of another rank.
MCRegister register_for(int class_id, unsigned rank) {
    static std::map<std::pair<int, unsigned>, MCRegister> chosen;
    MCRegister &choice = chosen[{class_id, rank}];
    const MCRegisterClass &candidates = registers->getRegClass(class_id);
    const std::pair<const char *, unsigned> files[] = {{"VGPR", 32}, {"VGPR", 16}, {"AGPR", 32}, {"SGPR", 16}};
    for (auto [file, spacing] : files)
        for (MCPhysReg each : candidates) {
            if (choice)
                return choice;
            if (StringRef(registers->getName(each)).split('_').first == file + utostr(spacing * rank))
                choice = each;
        }
    return choice ? choice : MCRegister(candidates.getRegister(0));
}

MCInst example_of(unsigned opcode) {
    const MCInstrDesc &description = opcodes->get(opcode);
    const unsigned mode = subtarget->getHwMode(MCSubtargetInfo::HwMode_RegInfo);
    MCInst instruction;
    instruction.setOpcode(opcode);
    unsigned rank = 0;
    for (auto [place, operand] : enumerate(description.operands())) {
        int tied = description.getOperandConstraint(place, MCOI::TIED_TO);
        int class_id = opcodes->getOpRegClassID(operand, mode);
        instruction.addOperand(tied >= 0      ? instruction.getOperand(tied)
                               : class_id < 0 ? MCOperand::createImm(0)
                                              : MCOperand::createReg(register_for(class_id, ++rank)));
    }
    return instruction;
}

void list(const MCCodeEmitter &encoder) {
    for (unsigned opcode = 0; opcode < opcodes->getNumOpcodes(); ++opcode) {
        if (opcodes->get(opcode).isPseudo() || !opcodes->get(opcode).getSize())
            continue;
        SmallString<32> code;
        SmallVector<MCFixup> fixups;
        encoder.encodeInstruction(example_of(opcode), code, fixups, *subtarget);
        if (MCInst decoded; decode(code, decoded) && decoded.getOpcode() == opcode)
            outs() << toHex(code) << "\n";
    }
}
} // namespace

int main(int count, char **words) {
    Processor gpu(words[1], words[2]);
    registers = gpu.registers;
    opcodes = gpu.opcodes;
    subtarget = gpu.subtarget;
    disassembler = gpu.disassembler;

    if (count > 3) {
        list(*gpu.target->createMCCodeEmitter(*opcodes, *gpu.context));
        return EXIT_SUCCESS;
    }
    for (std::string line; std::getline(std::cin, line);) {
        MCInst instruction;
        if (!decode(fromHex(line), instruction)) {
            errs() << line << " is no instruction\n";
            return EXIT_FAILURE;
        }
        describe(instruction);
    }
}
