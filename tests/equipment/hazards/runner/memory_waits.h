// The waits for memory that si-insert-waitcnts adds to a function, or makes stricter.
#pragma once

#include "findings.h"
#include <llvm/TargetParser/TargetParser.h>

namespace llvm::AMDGPU {
unsigned decodeVmcnt(const IsaVersion &, unsigned);
unsigned decodeExpcnt(const IsaVersion &, unsigned);
unsigned decodeLgkmcnt(const IsaVersion &, unsigned);
} // namespace llvm::AMDGPU

// How many operations a run of waits lets be outstanding, by counter.
using Counts = std::map<std::string, unsigned>;

// The pass merges neighbouring waits and deletes the rest, so runs are compared, and not instructions.
class MemoryWaits {
public:
    explicit MemoryWaits(const MachineFunction &function) {
        const TargetSubtargetInfo &subtarget = function.getSubtarget();
        version = AMDGPU::getIsaVersion(subtarget.getCPU());
        Counts run;
        for (const MachineBasicBlock &block : function) {
            for (const MachineInstr &instruction : block.instrs()) {
                StringRef name = subtarget.getInstrInfo()->getName(instruction.getOpcode());
                if (is_contained(USE_NOTHING, name) || (block.isEntryBlock() && is_contained(GRAPHICS, name)))
                    continue;
                if (name.starts_with("S_WAIT") && name.ends_with("CNT"))
                    for (auto &[counter, count] : countsOf(name, instruction))
                        run[counter] = run.count(counter) ? std::min(count, run[counter]) : count;
                else if (name == "S_TRAP") // A function that only aborts need not begin with a wait.
                    run.clear();
                else if (auto index = indexOf(instruction))
                    before[*index] = std::exchange(run, {});
            }
            if (!block.isEntryBlock()) // That one holds only what a called function must start with.
                run.clear();
        }
    }

    std::vector<Finding> stricterThan(MemoryWaits &present) const {
        std::vector<Finding> findings;
        for (auto &[index, wanted] : before) {
            std::string unmet;
            Counts &given = present.before[index];
            for (auto &[counter, count] : wanted)
                if (!given.count(counter) || count < given[counter])
                    unmet += " " + counter + "(" + std::to_string(count) + ")";
            if (!unmet.empty())
                findings.push_back({"S_WAITCNT" + unmet, index});
        }
        return findings;
    }

private:
    // These do not end a run.
    static constexpr StringRef USE_NOTHING[] = {"S_WAITCNT_DEPCTR", "S_NOP", "V_ILLEGAL"};
    // A function's caller is taken to have no image or export instruction in flight.
    static constexpr StringRef GRAPHICS[] = {"S_WAIT_SAMPLECNT", "S_WAIT_BVHCNT", "S_WAIT_EXPCNT"};

    AMDGPU::IsaVersion version;
    std::map<size_t, Counts> before; // By the index of the instruction that follows.

    Counts countsOf(StringRef name, const MachineInstr &instruction) const {
        unsigned bits = instruction.getOperand(instruction.getNumExplicitOperands() - 1).getImm();
        if (name == "S_WAITCNT") {
            Counts counts;
            for (auto [counter, decode] : {std::pair{"vmcnt", &AMDGPU::decodeVmcnt},
                                           {"expcnt", &AMDGPU::decodeExpcnt},
                                           {"lgkmcnt", &AMDGPU::decodeLgkmcnt}})
                if (decode(version, bits) != decode(version, ~0u)) // All ones waits for nothing.
                    counts[counter] = decode(version, bits);
            return counts;
        }
        // S_WAIT_KMCNT and S_WAITCNT_VSCNT name one counter. S_WAIT_LOADCNT_DSCNT has a byte for each of two.
        auto [first, second] = name.drop_front(strlen("S_")).split('_').second.split('_');
        if (second.empty())
            return {{first.lower(), bits}};
        return {{first.lower(), bits >> 8}, {second.lower(), bits & 0xFF}};
    }
};
