// Turns decoded instructions back into MIR. Each carries its place, so that what LLVM adds stands out.
#pragma once

#include "flow.h"
#include <llvm/CodeGen/MachineFunction.h>
#include <llvm/CodeGen/MachineInstrBuilder.h>
#include <llvm/CodeGen/MachineRegisterInfo.h>
#include <llvm/MC/MCRegisterInfo.h>

namespace llvm::AMDGPU {
MCRegister mc2PseudoReg(MCRegister);
}

inline std::optional<size_t> indexOf(const MachineInstr &instruction) {
    unsigned number = instruction.peekDebugInstrNum();
    return number ? std::optional<size_t>(number - 1) : std::nullopt;
}

// When the pass counts wait states backwards, it enters each block once. So of two paths from one block it
// sees only the first, which may be the longer. This shows it the other.
inline void reversePredecessors(MachineFunction &function) {
    for (MachineBasicBlock &block : function)
        std::reverse(block.pred_begin(), block.pred_end());
}

class MirWriter {
public:
    MirWriter(Opcodes &opcodes, const MCRegisterInfo &registers) : opcodes(opcodes) {
        for (auto [wanted, name] :
             {std::pair{&vcc, "VCC"}, {&vccLow, "VCC_LO"}, {&null, "SGPR_NULL"}, {&unused, "TTMP15"}})
            for (unsigned number = 1; !*wanted; ++number)
                if (StringRef(registers.getName(number)) == name)
                    *wanted = number;
    }

    void write(MachineFunction &function, ArrayRef<Decoded> code, const Flow &flow, unsigned waveSize) {
        std::map<size_t, MachineBasicBlock *> blocks;
        for (size_t start : flow.blockStarts())
            function.push_back(blocks[start] = function.CreateMachineBasicBlock());
        for (auto block = blocks.begin(), next = std::next(block); next != blocks.end(); ++block, ++next) {
            size_t last = next->first - 1;
            auto found = flow.exits.find(last);
            Exit exit = found == flow.exits.end() ? Exit{std::nullopt, true} : found->second;
            MachineBasicBlock *target = exit.target ? blocks.at(*exit.target) : nullptr;
            if (target)
                block->second->addSuccessor(target);
            if (exit.fallsThrough && target != next->second)
                block->second->addSuccessor(next->second);
            for (size_t index = block->first; index <= last; ++index)
                if (MachineInstr *added =
                        append(*block->second, code[index].encoded, index == last ? target : nullptr)) {
                    added->setDebugInstrNum(index + 1);
                    if (waveSize == 32)
                        narrowCarry(*added);
                }
        }
        function.getRegInfo().freezeReservedRegs();
    }

private:
    Opcodes &opcodes;
    MCRegister vcc, vccLow, null, unused;

    MachineInstr *append(MachineBasicBlock &block, const MCInst &encoded, MachineBasicBlock *target) {
        const Spelling &spelling = opcodes.spelling(encoded.getOpcode());
        // LLVM adds these after its hazard passes. Left in, they would count as wait states and could hide a
        // hazard.
        if (spelling.name == "S_DELAY_ALU" || spelling.name == "S_CODE_END")
            return nullptr;
        if (target && spelling.name == "S_SETPC_B64")
            return appendFarBranch(block, registerOf(encoded.getOperand(0)), target);
        MachineInstrBuilder instruction = BuildMI(&block, DebugLoc(), *spelling.description);
        if (target)
            return instruction.addMBB(target);
        for (unsigned place = 0; place < spelling.sources.size(); ++place)
            instruction.add(operand(spelling, place, encoded));
        return instruction;
    }

    // The pass would take s_setpc_b64 for a return, before which gfx12 must finish all writes to SGPRs.
    MachineInstr *appendFarBranch(MachineBasicBlock &block, Register address, MachineBasicBlock *target) {
        bool flushes = block.getParent()->getSubtarget().checkFeatures("+gfx12-insts");
        return flushes ? BuildMI(&block, DebugLoc(), opcodes.named("S_CMP_EQ_U64")).addReg(address).addImm(0)
                       : BuildMI(&block, DebugLoc(), opcodes.named("S_SETPC_B64")).addReg(address);
    }

    MachineOperand operand(const Spelling &spelling, unsigned place, const MCInst &encoded) const {
        const MCInstrDesc &description = *spelling.description;
        int source = spelling.sources[place];
        bool isDecoded = source != Spelling::ABSENT && unsigned(source) < encoded.getNumOperands();
        // The disassembler leaves out some old values of results, and misreads the second accumulator of a
        // pair.
        int result = description.getOperandConstraint(place, MCOI::TIED_TO);
        if (result >= 0 && (!isDecoded || spelling.name.starts_with("V_DUAL")))
            return MachineOperand::CreateReg(operand(spelling, result, encoded).getReg(), false);
        MCOperand value = isDecoded ? encoded.getOperand(source) : MCOperand::createImm(0);
        bool isResult = place < description.getNumDefs(),
             takesRegister = description.operands()[place].RegClass >= 0;
        if (!value.isValid() || (value.isReg() ? !takesRegister : isResult || (takesRegister && !isDecoded)))
            refuse("MIR has no spelling of " + spelling.name + ": operand " + Twine(place) + " does not fit");
        if (!value.isReg())
            return MachineOperand::CreateImm(valueOf(value));
        Register number = registerOf(value);
        // A scalar load without an offset does not read what a later instruction discards.
        bool isNoOffset =
            number == null && !isResult && spelling.name.starts_with("S_") && spelling.name.contains("LOAD");
        return MachineOperand::CreateReg(isNoOffset ? Register(unused) : number, isResult);
    }

    static Register registerOf(const MCOperand &operand) { return AMDGPU::mc2PseudoReg(operand.getReg()); }

    void narrowCarry(MachineInstr &instruction) const {
        for (MachineOperand &operand : instruction.implicit_operands())
            if (operand.getReg() == vcc)
                operand.setReg(vccLow);
    }
};
