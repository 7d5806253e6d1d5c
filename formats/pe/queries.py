"""Signs that a DLL asks which GPU it runs on."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from fatpack.formats.host import device_queries, x86
from fatpack.formats.host.device_queries import QUERY, Call, Query
from fatpack.formats.host.search import find_all
from fatpack.formats.host.view.source import PROPERTIES
from fatpack.formats.pe.headers import AMD64
from fatpack.formats.pe.linkage import Imported
from fatpack.formats.pe.program import JUMP_THROUGH, REX_W, PeProgram
from fatpack.formats.pe.reader import PeFile

RUNTIME = "amdhip64"
MAX_STUBS = 16  # Of one import. Each takes a search through all the code.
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
    slots = defaultdict[str, list[Imported]](list)
    for imported in (it for it in file.linkage.imports if it.name.startswith(QUERY.decode())):
        slots[device_queries.plain_name(imported.name)].append(imported)
    queries = [Query(name, _calls(program, it[0]) if len(it) == 1 else None) for name, it in slots.items()]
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
    return names if _names_the_runtime(program.file) else []


def _names_the_runtime(file: PeFile) -> bool:
    """More often than it takes to import from it."""
    libraries = {(it.library, it.is_delayed) for it in file.linkage.imports if it.library.startswith(RUNTIME)}
    spellings = (RUNTIME.encode(it) for it in ("ascii", "utf-16-le"))
    mentions = (at for text in spellings for data in file.host_data for at in find_all(data, text))
    return any(True for _ in islice(mentions, len(libraries), None))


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
    calls, stubs, filler = [], 0, program.filler_of(imported)
    for address, opcode in program.distances_to(imported.slot):
        start = address - len(opcode)
        start -= program.before(start, 1) == REX_W
        if opcode == _CALL_THROUGH:
            calls.append(start)
        elif opcode == JUMP_THROUGH and stubs < MAX_STUBS and program.is_stub(start):
            stubs += 1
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
    return device_queries.examine(
        before, after, name, program.first_argument, bool(_SETS_FRAME.search(prologue))
    )
