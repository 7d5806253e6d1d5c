// What the passes changed in a function, less the waits that the code has in another place.
#pragma once

#include "mir.h"
#include <llvm/CodeGen/TargetInstrInfo.h>

struct Finding {
    std::string inserted;
    size_t before; // An index.
};

// What an s_waitcnt_depctr (s_wait_alu) waits for. All ones waits for nothing.
struct Wait {
    static constexpr std::pair<const char *, unsigned> FIELDS[] = {
        {"sa_sdst", 0x0001}, {"va_vcc", 0x0002},  {"vm_vsrc", 0x001C},
        {"va_ssrc", 0x0100}, {"va_sdst", 0x0E00}, {"va_vdst", 0xF000},
    };
    unsigned bits = 0xFFFF;

    void include(unsigned other) {
        for (auto [name, mask] : FIELDS)
            bits = (bits & ~mask) | std::min(bits & mask, other & mask);
    }

    // The fields in which `wanted` is stricter.
    std::string unmet(unsigned wanted) const {
        std::string fields;
        for (auto [name, mask] : FIELDS)
            if ((wanted & mask) < (bits & mask))
                fields += (Twine(" ") + name + "(" + Twine((wanted & mask) / (mask & -mask)) + ")").str();
        return fields;
    }
};

// LLVM does not only insert waits. It tightens one that is there already; and for the mask-write hazard it
// adds one without looking at what comes next, and deletes earlier ones to merge them into it.
class Comparison {
public:
    std::vector<Finding> findings;

    Comparison(const MachineFunction &function, ArrayRef<Decoded> code, Opcodes &opcodes)
        : code(code), opcodes(opcodes), waitOpcode(opcodes.named("S_WAITCNT_DEPCTR").getOpcode()) {
        for (const MachineBasicBlock &block : function)
            for (const MachineInstr &instruction : block.instrs()) {
                auto index = indexOf(instruction);
                if (!index) {
                    additions.push_back(&instruction);
                    continue;
                }
                for (; next < *index; ++next)
                    if (auto wait = waitAt(next))
                        deleted.include(*wait);
                if (instruction.getOpcode() == waitOpcode &&
                    instruction.getOperand(0).getImm() != *waitAt(*index))
                    additions.push_back(&instruction);
                reportAdditions(*index);
                ++next;
            }
        reportAdditions(code.size() - 1);
    }

private:
    ArrayRef<Decoded> code;
    Opcodes &opcodes;
    unsigned waitOpcode;
    size_t next = 0;
    Wait deleted;
    SmallVector<const MachineInstr *> additions;

    const Spelling &spellingAt(size_t index) { return opcodes.spelling(code[index].encoded.getOpcode()); }

    std::optional<unsigned> waitAt(size_t index) {
        bool isWait = spellingAt(index).description->getOpcode() == waitOpcode;
        return isWait ? std::optional<unsigned>(valueOf(code[index].encoded.getOperand(0))) : std::nullopt;
    }

    void reportAdditions(size_t index) {
        if (additions.empty())
            return;
        Wait present = std::exchange(deleted, {});
        size_t end = index;
        for (; end + 1 < code.size() && (waitAt(end) || spellingAt(end).name == "S_DELAY_ALU"); ++end)
            present.include(waitAt(end).value_or(Wait().bits));
        for (const MachineInstr *addition : std::exchange(additions, {}))
            if (addition->getOpcode() != waitOpcode)
                findings.push_back({describe(*addition), index});
            else if (std::string fields = present.unmet(addition->getOperand(0).getImm()); !fields.empty())
                findings.push_back({"S_WAITCNT_DEPCTR" + fields, end});
    }

    static std::string describe(const MachineInstr &instruction) {
        std::string text;
        raw_string_ostream stream(text);
        instruction.print(stream, /*IsStandalone=*/false, /*SkipOpers=*/false, /*SkipDebugLoc=*/true,
                          /*AddNewLine=*/false);
        return StringRef(text).split(", implicit").first.split(" implicit").first.str();
    }
};
