"""Every way in which a DLL reaches the HIP functions that the view stands in for.

All of them read the function's slot: a call, a load into a register, or the jump in a stub, which stands for
the function wherever the compiler did not know it for an import. The slot of a delayed import first leads to
code that fills it. That code stays as it is, and the view calls it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from fatpack.formats.host import x86
from fatpack.formats.host.device_queries import QUERY
from fatpack.formats.host.view.call_sites import Reader
from fatpack.formats.host.view.imports import Use, branch_to, no_view, use_of_slot
from fatpack.formats.host.view.source import WRAPPED
from fatpack.formats.pe import queries
from fatpack.formats.pe.linkage import Imported
from fatpack.formats.pe.program import JUMP_THROUGH, REX_W, PeProgram

_LEA_SIZE = 7


@dataclass(frozen=True)
class Import:
    name: str
    slot: int
    uses: tuple[Use, ...]


def find_imports(program: PeProgram) -> list[Import]:
    imports = program.file.linkage.imports
    for name in (it.name for it in imports if it.name.startswith(QUERY.decode()) and it.name not in WRAPPED):
        raise no_view(f"fatpack does not know the structure that {name[:64]!a} fills")
    if queries.imports_by_number(program.file):
        raise no_view("it imports HIP's functions by number, so fatpack cannot tell which they are")
    for name in queries.looked_up(program):
        raise no_view(f"it may look {name} up as it runs (GetProcAddress), which would bypass the view")
    wrapped = [it for it in imports if it.name in WRAPPED]
    if len({it.name for it in wrapped}) < len(wrapped):
        raise no_view("it imports two versions of one HIP function")
    return [Import(it.name, it.slot, _uses(program, it)) for it in wrapped]


def callers(program: PeProgram, found: Import) -> Iterator[Use]:
    """What looks like a branch to its stub, or any other use of its slot. Only decoding can tell."""
    yield from (use for use in found.uses if not use.is_in_plt)
    for stub in (use.address for use in found.uses if use.is_in_plt):
        yield from filter(None, (branch_to(stub, *it) for it in program.distances_to(stub)))


def pointer_count(program: PeProgram, found: Import) -> int:
    """How often the address of its stub is taken."""
    stubs = [use.address for use in found.uses if use.is_in_plt]
    in_code = sum(not branch_to(stub, *it) for stub in stubs for it in program.distances_to(stub))
    return in_code + sum(it in stubs for it in program.pointers.values())


def _uses(program: PeProgram, imported: Imported) -> tuple[Use, ...]:
    name, slot = imported.name, imported.slot
    if slot in program.pointers.values():
        raise no_view(f"it keeps the address of its pointer to {name}, so not all its calls can be found")
    filler = program.filler_of(imported)
    uses, reader = [], Reader(program)
    for address, opcode in program.distances_to(slot):
        if address + x86.DISTANCE.size - _LEA_SIZE != filler and (
            use := use_of_slot(name, slot, address, opcode)
        ):
            uses.append(_whole_jump(program, reader, use) if opcode == JUMP_THROUGH else use)
    if not uses:
        raise no_view(f"no code that calls {name} can be found")
    if sum(use.is_in_plt for use in uses) > queries.MAX_STUBS:
        raise no_view(f"it has too many stubs for {name}")
    return tuple(uses)


def _whole_jump(program: PeProgram, reader: Reader, use: Use) -> Use:
    """With its prefix: Windows knows the end of a function by its bytes, and a direct jump has none there."""
    start, function = use.address - len(REX_W), program.functions.at(use.address)
    if program.before(use.address, len(REX_W)) == REX_W and (
        start in reader.body(function).instructions if function else program.is_stub(start)
    ):
        use = Use(start, REX_W + use.text)
    return Use(use.address, use.text, program.is_stub(use.address))
