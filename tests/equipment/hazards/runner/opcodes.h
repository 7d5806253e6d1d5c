// The pass knows pseudo opcodes; the disassembler gives encodings. This inverts LLVM's table between the two.
#pragma once

#include "refusal.h"
#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/MC/MCInstrInfo.h>
#include <map>

// The back end exports these, but installs no header for them.
namespace llvm::AMDGPU {
enum class OpName : uint8_t;
int getMCOpcode(uint16_t pseudo, unsigned encodingFamily);
OpName getOperandIdxName(uint16_t opcode, int16_t place);
} // namespace llvm::AMDGPU

struct Spelling {
    static constexpr int ABSENT = -1;

    StringRef name;
    const MCInstrDesc *description;
    SmallVector<int> sources; // For each operand, its place in the encoded instruction.
};

class Opcodes {
public:
    explicit Opcodes(const MCInstrInfo &info) : info(info) {
        for (unsigned opcode = 0; opcode < info.getNumOpcodes(); ++opcode) {
            if (!info.get(opcode).isPseudo())
                continue;
            for (unsigned family = 0; family < ENCODING_FAMILIES; ++family)
                if (int encoding = AMDGPU::getMCOpcode(opcode, family);
                    encoding >= 0 && encoding != NO_ENCODING)
                    pseudos[encoding].push_back(opcode);
        }
    }

    const Spelling &spelling(unsigned encoding) {
        auto [entry, isNew] = spellings.try_emplace(encoding);
        if (isNew)
            entry->second = spell(encoding, pseudoOf(encoding));
        return entry->second;
    }

    const MCInstrDesc &named(StringRef name) {
        auto [entry, isNew] = byName.try_emplace(name);
        for (unsigned opcode = 0; !entry->second && opcode < info.getNumOpcodes(); ++opcode)
            if (info.getName(opcode) == name)
                entry->second = &info.get(opcode);
        if (!entry->second)
            refuse("MIR has no spelling of " + name);
        return *entry->second;
    }

private:
    static constexpr unsigned ENCODING_FAMILIES = 16;
    static constexpr int NO_ENCODING = 0xFFFF;

    const MCInstrInfo &info;
    DenseMap<unsigned, SmallVector<unsigned, 2>> pseudos;
    std::map<unsigned, Spelling> spellings;
    StringMap<const MCInstrDesc *> byName;

    unsigned pseudoOf(unsigned encoding) {
        StringRef name = info.getName(encoding);
        // These are their own pseudo opcodes.
        if (name.starts_with("V_DUAL") || name.starts_with("IMAGE_") || name == "V_ILLEGAL")
            return encoding;
        // DPP8 has none, so the pass would overlook it. DPP16 only picks other lanes.
        if (auto [head, tail] = name.split("_dpp8"); head != name)
            return pseudoOf(named((head + "_dpp" + tail).str()).getOpcode());
        // The pass crashes on the AGPR forms of these, when it looks for their GDS flag.
        if (name.ends_with("PERMUTE_B32_vi_agpr"))
            return pseudoOf(named(name.rsplit('_').first).getOpcode());
        auto candidates = pseudos.lookup(encoding);
        if (candidates.empty()) // LLVM never selects it, as with V_DOT2C_F32_F16_dpp_vi.
            return named(name.rsplit('_').first).getOpcode();
        // Variants for the register allocator or the scheduler have a suffix.
        auto distance = [&](unsigned pseudo) {
            return std::pair(count(spell(encoding, pseudo).sources, Spelling::ABSENT),
                             info.getName(pseudo).size());
        };
        return *min_element(candidates, [&](unsigned a, unsigned b) { return distance(a) < distance(b); });
    }

    Spelling spell(unsigned encoding, unsigned pseudo) const {
        Spelling result{info.getName(pseudo), &info.get(pseudo), {}};
        int wanted = info.get(pseudo).getNumOperands(), given = info.get(encoding).getNumOperands();
        bool byPlace =
            wanted == given && result.name.starts_with("S_"); // Not all of their operands have names.
        for (int place = 0; place < wanted; ++place)
            result.sources.push_back(byPlace || encoding == pseudo ? place
                                                                   : placeOf(encoding, pseudo, place));
        return result;
    }

    int placeOf(unsigned encoding, unsigned pseudo, int place) const {
        auto name = AMDGPU::getOperandIdxName(pseudo, place);
        int given = info.get(encoding).getNumOperands();
        if (place < given && AMDGPU::getOperandIdxName(encoding, place) == name)
            return place;
        for (int source = 0; source < given; ++source)
            if (AMDGPU::getOperandIdxName(encoding, source) == name)
                return source;
        return Spelling::ABSENT;
    }
};
