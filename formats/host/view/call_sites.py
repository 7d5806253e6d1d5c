"""In a library that compiles at run time too, tell the calls that dispatch from those that feed it.

A compiler that is given the donor's name makes code that does not load. So only a function with a sign of
dispatch gets the view: it is rocPRIM's or ggml's, has rocPRIM's inlined into it, or compares GPU names.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Flag, auto
from functools import cached_property

from fatpack.formats import elf
from fatpack.formats.host import device_queries, x86
from fatpack.formats.host.frames import FrameIndex, read_frame_index
from fatpack.formats.host.loader_tables import relocation_sections
from fatpack.formats.host.relocations import relocation_rows
from fatpack.formats.host.tables import WORD, ElfTables
from fatpack.formats.host.view.imports import Import, Use, callers, no_view
from fatpack.formats.host.view.source import PROPERTIES

_COMPILER_WORDS = (b"hiprtc", b"amd_comgr", b"--offload-arch", b"--gpu-architecture")
_DISPATCHER = re.compile(r"_ZZ?NK?7rocprim|.*ggml")
_CALL_DEPTH, _MAX_FUNCTION_SIZE, _PLT_ENTRY_SIZE, _TEXT_SIZE = 2, 1 << 20, 16, 64
_ADDRESS = re.compile(r"rip ([+-]) (\w+)\]|\b(0x[0-9a-f]+)$")


class Sign(Flag):
    KNOWN_DISPATCHER = auto()
    COMPARES_NAMES = auto()
    COMPILES = auto()


@dataclass(frozen=True)
class CallSites:
    viewed: dict[str, list[Use]]  # By the function that they call.
    others: int  # Calls for the properties that keep seeing the real GPU.
    # Some of those show no sign either way, and neither rocPRIM nor ggml accounts for the dispatch.
    is_doubtful: bool


@dataclass(frozen=True)
class _Body:
    instructions: frozenset[int]  # Where each one ends.
    branches: tuple[int, ...]
    numbers: tuple[int, ...]  # Addresses and immediates.


def uses_a_compiler(tables: ElfTables) -> bool:
    return device_queries.mentions(tables, _COMPILER_WORDS)


def dispatching_calls(tables: ElfTables, imports: Sequence[Import]) -> CallSites:
    frames = read_frame_index(tables)
    if frames is None:
        raise no_view(
            "it also compiles at run time, and without unwind tables its functions cannot be told apart"
        )
    reader, sites = _Reader(tables, frames), dict[range, list[tuple[str, Use]]]()
    others = sum(len(found.pointers) for found in imports if found.name in PROPERTIES)
    for found in imports:
        for use in callers(tables, found):
            function = frames.function_at(use.address)
            if function is None:
                others += found.name in PROPERTIES
            elif use.address + len(use.text) in reader.body(function).instructions:
                sites.setdefault(function, []).append((found.name, use))

    viewed: dict[str, list[Use]] = {}
    is_known, is_unclear = False, others > 0
    for function, calls in sites.items():
        signs, asks = reader.signs(function), sum(name in PROPERTIES for name, _ in calls)
        dispatches = signs & (Sign.KNOWN_DISPATCHER | Sign.COMPARES_NAMES)
        if dispatches and Sign.COMPILES in signs and (asks > 1 or Sign.KNOWN_DISPATCHER not in signs):
            raise no_view(
                f"the function at address {function.start:#x} both dispatches by the name and compiles"
            )
        for name, use in calls if dispatches else ():
            viewed.setdefault(name, []).append(use)
        others += 0 if dispatches else asks
        is_unclear |= bool(asks) and not signs
        is_known |= bool(asks) and Sign.KNOWN_DISPATCHER in signs
    if viewed.keys().isdisjoint(PROPERTIES):
        raise no_view("it also compiles at run time, and the calls by which it dispatches cannot be found")
    return CallSites(viewed, others, is_unclear and not is_known)


class _Reader:
    def __init__(self, tables: ElfTables, frames: FrameIndex) -> None:
        self._tables, self._frames = tables, frames
        self._bodies: dict[range, _Body] = {}
        self._plt = [it for it in x86.code_sections(tables) if tables.name(it).startswith(".plt")]

    def signs(self, function: range) -> Sign:
        own = [self._names.get(number, "") for number in (function.start, *self.body(function).numbers)]
        is_known = _DISPATCHER.match(own[0]) or any(
            "rocprim" in name and "arch_cache" in name for name in own
        )
        signs, level = Sign.KNOWN_DISPATCHER if is_known else Sign(0), {function}
        for depth in range(_CALL_DEPTH + 1):
            bodies = list(map(self.body, level))
            targets = {self._resolved(branch) for body in bodies for branch in body.branches}
            for number in {*targets, *(number for body in bodies for number in body.numbers)}:
                signs |= self._sign_of(number)
            if depth < _CALL_DEPTH:
                callees = (self._frames.function_at(self._pointers.get(it, it)) for it in targets)
                level = {it for it in callees if it and not any(plt.holds(it.start) for plt in self._plt)}
        return signs

    def body(self, function: range) -> _Body:
        if function not in self._bodies:
            self._bodies[function] = self._decode(function)
        return self._bodies[function]

    def _decode(self, function: range) -> _Body:
        import capstone

        place = self._tables.loaded_at(function.start, min(len(function), _MAX_FUNCTION_SIZE))
        decoder = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
        decoder.skipdata = True
        ends, branches, numbers = set[int](), list[int](), list[int]()
        for address, size, mnemonic, operands in decoder.disasm_lite(
            place.read() if place else b"", function.start
        ):
            ends.add(address + size)
            for sign, distance, immediate in _ADDRESS.findall(operands):
                number = int(immediate, 16) if immediate else address + size + int(sign + distance, 0)
                is_branch = mnemonic.rpartition(" ")[2].startswith(("call", "j"))
                (branches if is_branch else numbers).append(number)
        return _Body(frozenset(ends), tuple(it for it in branches if it not in function), tuple(numbers))

    def _resolved(self, branch: int) -> int:
        """A PLT entry stands for its slot."""
        if not any(section.holds(branch) for section in self._plt):
            return branch
        return next(iter(self.body(range(branch, branch + _PLT_ENTRY_SIZE)).branches), branch)

    def _sign_of(self, number: int) -> Sign:
        """It may be an import, the address of a string or of a table of them, or a string's letters."""
        place = self._tables.loaded_at(self._pointers.get(number, number), _TEXT_SIZE)
        texts = [self._names.get(number, "").encode(), (number % (1 << 64)).to_bytes(WORD.size, "little")]
        texts += [place.read().partition(b"\0")[0]] if place else []
        if any(text.startswith(_COMPILER_WORDS) for text in texts):
            return Sign.COMPILES
        return Sign.COMPARES_NAMES if any(text.startswith(b"gfx") for text in texts) else Sign(0)

    @cached_property
    def _pointers(self) -> dict[int, int]:
        """What the loader stores where, of this file's own addresses."""
        symbols = {index: it.value for index, _, it in self._tables.named_symbols(elf.SHT_DYNSYM)}
        pointers = {}
        for section in relocation_sections(self._tables):
            for address, _, index, addend in relocation_rows(self._tables, section):
                if addend is None and (place := self._tables.loaded_at(address, WORD.size)):
                    (addend,) = WORD.unpack(place.read())
                if target := symbols.get(index, 0) + (addend or 0):
                    pointers[address] = target
        return pointers

    @cached_property
    def _names(self) -> dict[int, str]:
        """Of symbols by their addresses, and by those of their slots."""
        tables = self._tables
        dynamic = {index: name for index, name, _ in tables.named_symbols(elf.SHT_DYNSYM)}
        kinds = (elf.SHT_DYNSYM, elf.SHT_SYMTAB)
        names = {it.value: name for kind in kinds for _, name, it in tables.named_symbols(kind) if it.size}
        rows = (row for section in relocation_sections(tables) for row in relocation_rows(tables, section))
        return names | {address: dynamic.get(index, "") for address, _, index, _ in rows if index}
