"""Signs that a DLL asks which GPU it runs on."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice

from fatpack.formats.host import device_queries, x86
from fatpack.formats.host.device_queries import QUERY, Call, Query
from fatpack.formats.host.search import contains, find_all
from fatpack.formats.host.view.source import PROPERTIES
from fatpack.formats.pe.headers import AMD64
from fatpack.formats.pe.linkage import Imported
from fatpack.formats.pe.program import JUMP_THROUGH, REX_W, PeProgram
from fatpack.formats.pe.reader import PeFile

RUNTIME = "amdhip64"
_CALL, _CALL_THROUGH = b"\xe8", b"\xff\x15"
_LOOKS_IN_THE_RUNTIME = ("hipGetProcAddress", "hipGetDriverEntryPoint")
_LONGEST_PROLOGUE, _MAX_MENTIONS = 64, 16
# `lea rbp, [rsp + n]`, the same from the copy of rsp in rax or r11, and `mov rbp, rsp`.
_SETS_FRAME = re.compile(
    rb"\x48\x8d(?:[\x6c\xac]\x24|[\x68\xa8])|\x49\x8d[\x6b\xab]|\x48\x89\xe5|\x48\x8b\xec"
)


def imported_queries(file: PeFile) -> list[Query]:
    """With those that it may import by a number, or look up as it runs."""
    if not file.linkage.imports:
        return []
    program = PeProgram(file)
    named = (it for it in file.linkage.imports if it.name.startswith(QUERY.decode()))
    queries = [Query(device_queries.plain_name(it.name), _calls(program, it)) for it in named]
    if imports_by_number(file):
        queries.append(Query("HIP's functions by number", None))
    return queries + [Query(name, None) for name in looked_up(program)]


def imports_by_number(file: PeFile) -> bool:
    return any(it.library.startswith(RUNTIME) and not it.name for it in file.linkage.imports)


def looked_up(program: PeProgram) -> list[str]:
    """The queries whose names it may hand to GetProcAddress.

    Nearly every DLL imports that, and messages name functions too. So it must also have a way to the runtime,
    unless there is no call for the name to be a message about.
    """
    imports = {it.name for it in program.file.linkage.imports}
    if imports.isdisjoint(("GetProcAddress", *_LOOKS_IN_THE_RUNTIME)):
        return []
    names = [name for name in PROPERTIES if _uses_text(program, f"{name}\0".encode())]
    if not names or imports.isdisjoint(PROPERTIES) or not imports.isdisjoint(_LOOKS_IN_THE_RUNTIME):
        return names
    wide = RUNTIME.encode("utf-16-le")
    data = program.file.host_data
    has_a_way = _uses_text(program, RUNTIME.encode()) or any(contains(it, wide) for it in data)
    return names if has_a_way else []


def _uses_text(program: PeProgram, text: bytes) -> bool:
    """Whether its code or data has the address of that text. The loader's tables have it in another form."""
    headers = program.headers
    for section in headers.data_sections:
        for position in islice(find_all(headers.content(section), text), _MAX_MENTIONS):
            address = section.address + position
            if any(x86.is_rip_relative(it[1]) for _, it in program.distances_to(address) if len(it) == 2):
                return True
            if address in program.pointers.values():
                return True
    return False


def _calls(program: PeProgram, imported: Imported) -> Iterator[Call] | None:
    """None if one goes through a register, or is the last thing that a function does."""
    if program.headers.file.machine != AMD64 or imported.name not in PROPERTIES:
        return None
    if imported.slot in program.pointers.values():
        return None
    calls, filler = [], program.filler_of(imported)
    for address, opcode in program.distances_to(imported.slot):
        start = address - len(opcode)
        start -= program.before(start, 1) == REX_W
        if opcode == _CALL_THROUGH:
            calls.append(start)
        elif opcode == JUMP_THROUGH and program.is_stub(start):
            uses = list(program.distances_to(start))
            if start in program.pointers.values() or any(not it.endswith(_CALL) for _, it in uses):
                return None
            calls += (at - len(_CALL) for at, _ in uses)
        elif start != filler:
            return None
    return (_examined(program, at, imported.name) for at in calls[: device_queries.MAX_CALLS])


def _examined(program: PeProgram, address: int, name: str) -> Call:
    """On Windows a frame pointer may lead into the middle of the frame."""
    function = program.functions.at(address)
    prologue = program.read(function.start, function.start + _LONGEST_PROLOGUE) if function else b""
    before = program.before(address, device_queries.CODE_BEFORE_CALL)
    after = program.read(address, address + device_queries.CODE_AFTER_CALL)
    return device_queries.examine(before, after, name, device_queries.RCX, bool(_SETS_FRAME.search(prologue)))
