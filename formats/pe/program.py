"""The host code of a DLL or a Windows program: its functions, and what refers to what."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property

from fatpack.formats.host import x86
from fatpack.formats.host.device_queries import RCX
from fatpack.formats.host.tables import WORD
from fatpack.formats.pe.headers import EXECUTABLE
from fatpack.formats.pe.linkage import Imported
from fatpack.formats.pe.reader import PeFile
from fatpack.formats.pe.unwinding import read_functions
from fatpack.formats.source import Extent

JUMP_THROUGH, REX_W = b"\xff\x25", b"\x48"
_STUB_SIZE, _LONGEST_LEAF = 6, 4096
_END_OF_FUNCTION, _BETWEEN_FUNCTIONS = re.compile(rb"[\xc3\xcc]\xcc"), b"\xc3\xcc\x90\x00"


class PeProgram:
    first_argument = RCX

    def __init__(self, file: PeFile) -> None:
        self.file, self.headers = file, file.headers
        self.functions = read_functions(file.headers)

    def loaded_at(self, address: int, size: int) -> Extent | None:
        return self.headers.loaded_at(address, size)

    def read(self, start: int, end: int, around: int | None = None) -> bytes:
        """As much of it as lies in one section with `around`, or else with `start`."""
        anchor = start if around is None else around
        for section in self.headers.sections:
            if 0 <= anchor - section.address < section.file_size:
                start, end = max(start - section.address, 0), min(end - section.address, section.file_size)
                return self.headers.source.read(section.offset + start, max(end - start, 0))
        return b""

    def before(self, address: int, size: int) -> bytes:
        return self.read(address - size, address, around=address)

    def distances_to(self, target: int) -> Iterator[tuple[int, bytes]]:
        for section in (it for it in self.headers.sections if it.flags & EXECUTABLE):
            yield from x86.distances_in(self.headers.content(section), section.address, target)

    def function_at(self, address: int) -> range | None:
        """One without an unwind record is taken to start at `address`, and to end where padding follows."""
        if function := self.functions.at(address):
            return function
        if not any(it.flags & EXECUTABLE and it.holds(address) for it in self.headers.sections):
            return None
        limit = address + _LONGEST_LEAF
        code = self.read(address, min(self.functions.next_start(address) or limit, limit))
        return range(
            address, address + (end.start() + 1 if (end := _END_OF_FUNCTION.search(code)) else len(code))
        )

    def is_stub(self, address: int) -> bool:
        """Whether a function starts there that only jumps through a slot."""
        before = self.before(address, _STUB_SIZE)
        return (
            self.read(address, address + _STUB_SIZE).removeprefix(REX_W).startswith(JUMP_THROUGH)
            and self.functions.at(address) is None
            and (before[-1:] in _BETWEEN_FUNCTIONS or before.startswith(JUMP_THROUGH))
        )

    def filler_of(self, imported: Imported) -> int | None:
        """The code to which the slot of a delayed import leads at first."""
        return self._pointer_at(imported.slot) if imported.is_delayed else None

    @cached_property
    def pointers(self) -> dict[int, int]:
        """Without the slots of delayed imports, which come to lead elsewhere."""
        places = self.file.linkage.relocations.difference(it.slot for it in self.file.linkage.imports)
        return {address: target for address in places if (target := self._pointer_at(address)) is not None}

    @cached_property
    def names(self) -> dict[int, str]:
        return {**self.file.linkage.exports, **{it.slot: it.name for it in self.file.linkage.imports}}

    def _pointer_at(self, address: int) -> int | None:
        place = self.loaded_at(address, WORD.size)
        return WORD.unpack(place.read())[0] - self.headers.optional.image_base if place else None
