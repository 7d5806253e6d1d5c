// Usage: run FEATURES < CODE_OBJECT
// Prints how often each encoding occurs in the code, and LLVM's text for it. A word that starts no instruction
// is a `.long`, and zeros are padding. A large library repeats most encodings, so each is decoded only once.
#include "disassembler.h"
#include <llvm/ADT/StringMap.h>
#include <llvm/MC/MCInstPrinter.h>
#include <llvm/Object/ELFObjectFile.h>
#include <llvm/Support/Format.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/raw_ostream.h>

constexpr size_t WORD = 4, LONGEST = 5 * WORD;

struct Census {
    struct Entry {
        size_t count;
        std::string text;
    };

    const MCDisassembler &disassembler;
    MCInstPrinter &printer;
    StringMap<Entry> entries = {};

    // Returns the size of the first instruction. No instruction is the start of a longer one.
    size_t countFirst(StringRef code) {
        if (code.take_front(WORD).find_first_not_of('\0') == StringRef::npos)
            return WORD;
        for (size_t size = WORD; size <= LONGEST; size += WORD)
            if (auto known = entries.find(code.take_front(size)); known != entries.end()) {
                ++known->second.count;
                return size;
            }
        MCInst instruction;
        uint64_t size;
        if (!disassembler.getInstruction(instruction, size, arrayRefFromStringRef(code), 0, nulls())) {
            outs() << "1\t.long " << format_hex(support::endian::read32le(code.data()), 10) << "\n";
            return WORD;
        }
        std::string text;
        raw_string_ostream stream(text);
        printer.printInst(&instruction, 0, "", disassembler.getSubtargetInfo(), stream);
        entries[code.take_front(size)] = {1, StringRef(text).trim().str()};
        return size;
    }
};

int main(int, char **arguments) {
    ExitOnError required;
    auto bytes = required(errorOrToExpected(MemoryBuffer::getSTDIN()));
    auto elf = required(object::ELF64LEObjectFile::create(*bytes));
    Processor gpu(*elf.tryGetCPUName(), arguments[1]);
    Census census{*gpu.disassembler,
                  *gpu.target->createMCInstPrinter(gpu.triple, 0, *gpu.assembly, *gpu.opcodes, *gpu.registers)};
    for (object::SectionRef section : elf.sections())
        if (section.isText())
            for (StringRef code = required(section.getContents()); !code.empty();)
                code = code.substr(census.countFirst(code));
    for (auto &each : census.entries)
        outs() << each.second.count << "\t" << each.second.text << "\n";
}
