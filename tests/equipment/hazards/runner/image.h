// A code object's target and functions.
#pragma once

#include "refusal.h"
#include <llvm/ADT/StringMap.h>
#include <llvm/Object/ELFObjectFile.h>
#include <map>
#include <set>

struct Routine {
    StringRef name;
    bool isKernel = false;
    unsigned waveSize = 0;
    uint64_t address = 0;
    ArrayRef<uint8_t> code;
};

class Image {
public:
    std::string target; // Such as gfx906:xnack-.
    std::map<uint64_t, Routine> routines;
    std::set<unsigned> waveSizes;

    explicit Image(MemoryBufferRef bytes) : elf(required(object::ELF64LEObjectFile::create(bytes))) {
        target = (elf.tryGetCPUName().value_or("") + xnackSuffix()).str();
        readSymbols();
        for (object::SectionRef section : elf.sections())
            if (section.isText() && section.getSize())
                divide(section);
        for (auto &[address, routine] : routines)
            if (!routine.isKernel && !routine.code.empty())
                routine.waveSize = commonWaveSize(routine.name);
    }

private:
    static constexpr size_t KERNEL_CODE_PROPERTIES = 56;
    static constexpr uint16_t WAVEFRONT_SIZE_32 = 1 << 10;

    object::ELF64LEObjectFile elf;

    StringRef xnackSuffix() const {
        unsigned flags = elf.getPlatformFlags();
        if (elf.getELFFile().getHeader().e_ident[ELF::EI_ABIVERSION] < ELF::ELFABIVERSION_AMDGPU_HSA_V4)
            return flags & ELF::EF_AMDGPU_FEATURE_XNACK_V3 ? ":xnack+" : ":xnack-";
        switch (flags & ELF::EF_AMDGPU_FEATURE_XNACK_V4) {
        case ELF::EF_AMDGPU_FEATURE_XNACK_ON_V4:
            return ":xnack+";
        case ELF::EF_AMDGPU_FEATURE_XNACK_OFF_V4:
            return ":xnack-";
        default:
            return "";
        }
    }

    void readSymbols() {
        auto symbols = elf.symbols().empty() ? elf.getDynamicSymbolIterators() : elf.symbols();
        StringMap<unsigned> waveSizeOf;
        for (object::ELFSymbolRef symbol : symbols)
            if (StringRef name = required(symbol.getName()); name.consume_back(".kd"))
                waveSizes.insert(waveSizeOf[name] = describedWaveSize(required(symbol.getAddress())));
        for (object::ELFSymbolRef symbol : symbols) {
            if (symbol.getELFType() != ELF::STT_FUNC || required(symbol.getSection()) == elf.section_end())
                continue;
            StringRef name = required(symbol.getName());
            uint64_t address = required(symbol.getAddress());
            if (symbol.getSize() ||
                !routines.count(address)) // An empty kernel shares the next one's address.
                routines[address] = {name, waveSizeOf.contains(name), waveSizeOf.lookup(name), address, {}};
        }
    }

    unsigned describedWaveSize(uint64_t descriptor) const {
        const uint8_t *properties =
            required(elf.getELFFile().toMappedAddr(descriptor + KERNEL_CODE_PROPERTIES));
        return support::endian::read16le(properties) & WAVEFRONT_SIZE_32 ? 32 : 64;
    }

    // Code without a symbol counts with the function before it.
    void divide(object::SectionRef section) {
        uint64_t start = section.getAddress(), end = start + section.getSize();
        ArrayRef<uint8_t> code = arrayRefFromStringRef(required(section.getContents()));
        auto routine =
            routines.try_emplace(start, Routine{required(section.getName()), false, 0, start, {}}).first;
        for (; routine != routines.end() && routine->first < end; ++routine) {
            auto next = std::next(routine);
            uint64_t limit = next == routines.end() ? end : std::min(end, next->first);
            routine->second.code = code.slice(routine->first - start, limit - routine->first);
        }
    }

    // A called function runs at the size of the kernels around it.
    unsigned commonWaveSize(StringRef name) const {
        if (waveSizes.size() != 1)
            refuse(name + ": no kernel descriptor settles its wave size");
        return *waveSizes.begin();
    }
};
