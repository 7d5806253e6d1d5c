// Tells si-insert-waitcnts what finished code no longer says, and keeps it from waits that only save time.
#pragma once

#include "mir.h"
#include <llvm/ADT/DepthFirstIterator.h>
#include <llvm/CodeGen/TargetInstrInfo.h>
#include <llvm/CodeGen/TargetRegisterInfo.h>
#include <llvm/Support/AMDGPUAddrSpace.h>

// The pass may move a loop's wait to the block before the loop, unless that has another successor.
inline void preventHoisting(MachineFunction &function) {
    MachineBasicBlock *end = &function.back();
    for (MachineBasicBlock &block : function)
        if (block.succ_size() == 1 && !block.isSuccessor(end))
            block.addSuccessor(end);
}

// The pass skips what the entry does not lead to, such as a function whose symbol was stripped.
inline void reachEveryBlock(MachineFunction &function) {
    MachineBasicBlock *entry = function.CreateMachineBasicBlock();
    df_iterator_default_set<MachineBasicBlock *> reached;
    for (MachineBasicBlock &block : function)
        for (MachineBasicBlock *found : depth_first_ext(&block, reached))
            if (found == &block)
                entry->addSuccessor(found);
    function.push_front(entry);
    function.RenumberBlocks();
}

// gfx8 has only flat instructions for global memory, and those need no wait for LDS.
inline void assumeGlobal(MachineInstr &access) {
    MachineFunction &function = *access.getMF();
    MachinePointerInfo place(AMDGPUAS::GLOBAL_ADDRESS);
    auto kind = access.mayStore() ? MachineMemOperand::MOStore : MachineMemOperand::MOLoad;
    access.addMemOperand(function, function.getMachineMemOperand(place, kind, LLT(), Align()));
}

// From gfx11 on, LLVM 22 takes either half of a register for the whole. ROCm 7.15 does too, except that it
// loads both halves with no wait between. So the feature is turned off, and done here for all but loads.
constexpr const char *HALVES_APART = ",-d16-write-vgpr32";

inline void widenHalves(MachineInstr &instruction) {
    const TargetRegisterInfo &registers = *instruction.getMF()->getSubtarget().getRegisterInfo();
    for (MachineOperand &operand : instruction.explicit_operands()) {
        StringRef name = operand.isReg() ? registers.getName(operand.getReg()) : "";
        if (name.consume_back("_LO16") || name.consume_back("_HI16"))
            for (MCRegister whole : registers.superregs(operand.getReg()))
                if (registers.getName(whole) == name)
                    operand.setReg(whole);
    }
}

inline void narrowToHalf(MachineInstr &load, StringRef half) {
    const TargetRegisterInfo &registers = *load.getMF()->getSubtarget().getRegisterInfo();
    unsigned index = 1;
    while (registers.getSubRegIndexName(index) != half)
        ++index;
    Register narrow = registers.getSubReg(load.getOperand(0).getReg(), index);
    for (MachineOperand &operand : load.explicit_operands())
        if (operand.isReg() && (operand.isDef() || operand.isTied()))
            operand.setReg(narrow);
}

// Any other jump out of the function may be a tail call, whose callee waits.
inline bool isReturn(const MachineInstr &jump) {
    const TargetRegisterInfo &registers = *jump.getMF()->getSubtarget().getRegisterInfo();
    return StringRef(registers.getName(jump.getOperand(0).getReg())) == "SGPR30_SGPR31" &&
           jump.getParent()->succ_empty();
}

inline void prepareForMemoryWaits(MachineFunction &function, Opcodes &opcodes) {
    const TargetSubtargetInfo &subtarget = function.getSubtarget();
    bool hasOnlyFlat = subtarget.checkFeatures("-flat-global-insts");
    bool hasHalves = subtarget.checkFeatures("+true16");
    for (MachineBasicBlock &block : function)
        for (MachineInstr &instruction : block) {
            StringRef name = subtarget.getInstrInfo()->getName(instruction.getOpcode());
            if (hasOnlyFlat && name.starts_with("FLAT_"))
                assumeGlobal(instruction);
            if (hasHalves)
                widenHalves(instruction);
            if (hasHalves && name.contains("_D16") && !name.contains("FORMAT") && instruction.getNumDefs())
                narrowToHalf(instruction, name.contains("_D16_HI") ? "hi16" : "lo16");
            if (name == "S_SETPC_B64" && isReturn(instruction))
                instruction.setDesc(opcodes.named("S_SETPC_B64_return"));
        }
    preventHoisting(function);
    reachEveryBlock(function);
}
