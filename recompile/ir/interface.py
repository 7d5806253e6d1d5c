"""What host code relies on in a code object, which a recompiled one must offer too."""

from __future__ import annotations

from collections.abc import Iterator

from fatpack.formats import elf
from fatpack.formats.device.code_object import CodeObject
from fatpack.recompile.recipe import Fault


def exported_symbols(code: CodeObject) -> dict[str, elf.Symbol]:
    exported: dict[str, elf.Symbol] = {}
    for table in code.sections_of_type(elf.SHT_DYNSYM):
        names = code.content(code.sections[table.link]).read()
        symbols = (symbol for symbol in code.symbol_table(table) if symbol.section_index != elf.SHN_UNDEF)
        exported |= {elf.string_at(names, symbol.name_offset) or "": symbol for symbol in symbols}
    return exported


def differences(made: CodeObject, sibling: CodeObject) -> Iterator[Fault]:
    kernels = {kernel.name: kernel for kernel in made.kernel_metadata}
    for old in sibling.kernel_metadata:
        new = kernels.get(old.name)
        if new is None:
            yield Fault(old.name, "same-kernels", "the IR does not have this kernel")
        elif new.explicit_arguments != old.explicit_arguments:
            yield Fault(old.name, "same-arguments", "the IR gives it other arguments")
        elif new.max_workgroup_size < old.max_workgroup_size:
            yield Fault(old.name, "same-arguments", "the IR allows it only smaller workgroups")
    symbols = exported_symbols(made)
    for name, symbol in exported_symbols(sibling).items():
        if symbol.type == elf.STT_OBJECT and (name not in symbols or symbols[name].size != symbol.size):
            yield Fault(name, "same-variables", f"the IR has no such variable of {symbol.size} bytes")
