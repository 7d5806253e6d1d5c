"""In a library that compiles at run time too, tell the calls that dispatch from those that feed it.

A compiler that is given the donor's name makes code that does not load. So only a function with a sign of
dispatch gets the view: it is rocPRIM's or ggml's, has rocPRIM's inlined into it, or compares GPU names.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Flag, auto
from typing import Protocol

from fatpack.formats.host import device_queries
from fatpack.formats.host.tables import WORD
from fatpack.formats.host.view.imports import Use, no_view
from fatpack.formats.host.view.source import PROPERTIES
from fatpack.formats.source import Extent

_COMPILER_WORDS = (b"hiprtc", b"amd_comgr", b"--offload-arch", b"--gpu-architecture")
_DISPATCHER = re.compile(r"_ZZ?NK?7rocprim|\?(?:\w+@)+rocprim@@|.*ggml")  # With Microsoft's spelling.
_CALL_DEPTH, _MAX_FUNCTION_SIZE, _PLT_ENTRY_SIZE, _TEXT_SIZE = 2, 1 << 20, 16, 64
_ADDRESS = re.compile(r"rip ([+-]) (\w+)\]|\b(0x[0-9a-f]+)$")


class Program(Protocol):
    """A linked file's host code."""

    first_argument: int  # Its register.

    def loaded_at(self, address: int, size: int) -> Extent | None: ...

    def function_at(self, address: int) -> range | None: ...

    def is_stub(self, address: int) -> bool:
        """Whether the code there only jumps through a slot, as a PLT entry does."""

    @property
    def pointers(self) -> Mapping[int, int]:
        """What the loader stores where, of this file's own addresses."""

    @property
    def names(self) -> Mapping[int, str]:
        """Of symbols by their addresses, and by those of their slots."""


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
    # One of those reads the name too. It may then disagree with a function that sees the donor's.
    has_two_names: bool


@dataclass(frozen=True)
class _Body:
    instructions: frozenset[int]  # Where each one ends.
    branches: tuple[int, ...]
    numbers: tuple[int, ...]  # Addresses and immediates.


def uses_a_compiler(tables: device_queries.Tables) -> bool:
    return device_queries.mentions(tables, _COMPILER_WORDS)


def dispatching_calls(program: Program, callers: Mapping[str, Iterable[Use]], pointers: int) -> CallSites:
    """`callers` are by the function that they call. `pointers` counts the other uses of the queries."""
    reader, sites, others = Reader(program), dict[range, list[tuple[str, Use]]](), pointers
    for name, uses in callers.items():
        for use in uses:
            function = program.function_at(use.address)
            if function is None:
                others += name in PROPERTIES
            elif use.address + len(use.text) in reader.body(function).instructions:
                sites.setdefault(function, []).append((name, use))

    viewed: dict[str, list[Use]] = {}
    is_known, is_unclear, reads_name = False, others > 0, False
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
        reads_name |= not signs and any(_reads_name(program, function, *it) for it in calls)
        is_known |= bool(asks) and Sign.KNOWN_DISPATCHER in signs
    if viewed.keys().isdisjoint(PROPERTIES):
        raise no_view("it also compiles at run time, and the calls by which it dispatches cannot be found")
    return CallSites(viewed, others, is_unclear and not is_known, reads_name and not is_known)


def _reads_name(program: Program, function: range, query: str, use: Use) -> bool:
    start = max(function.start, use.address - device_queries.CODE_BEFORE_CALL)
    end = min(function.stop, use.address + device_queries.CODE_AFTER_CALL)
    place = program.loaded_at(start, end - start)
    if place is None or query not in PROPERTIES:
        return False
    code, at = place.read(), use.address - start
    return bool(device_queries.examine(code[:at], code[at:], query, program.first_argument).field_read)


class Reader:
    def __init__(self, program: Program) -> None:
        self._program, self._bodies = program, dict[range, _Body]()

    def signs(self, function: range) -> Sign:
        program = self._program
        own = [program.names.get(number, "") for number in (function.start, *self.body(function).numbers)]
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
                callees = (program.function_at(program.pointers.get(it, it)) for it in targets)
                level = {it for it in callees if it and not program.is_stub(it.start)}
        return signs

    def body(self, function: range) -> _Body:
        if function not in self._bodies:
            self._bodies[function] = self._decode(function)
        return self._bodies[function]

    def _decode(self, function: range) -> _Body:
        import capstone

        place = self._program.loaded_at(function.start, min(len(function), _MAX_FUNCTION_SIZE))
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
        if not self._program.is_stub(branch):
            return branch
        return next(iter(self.body(range(branch, branch + _PLT_ENTRY_SIZE)).branches), branch)

    def _sign_of(self, number: int) -> Sign:
        """It may be an import, the address of a string or of a table of them, or a string's letters."""
        place = self._program.loaded_at(self._program.pointers.get(number, number), _TEXT_SIZE)
        texts = [
            self._program.names.get(number, "").encode(),
            (number % (1 << 64)).to_bytes(WORD.size, "little"),
        ]
        texts += [place.read().partition(b"\0")[0]] if place else []
        if any(text.startswith(_COMPILER_WORDS) for text in texts):
            return Sign.COMPILES
        return Sign.COMPARES_NAMES if any(text.startswith(b"gfx") for text in texts) else Sign(0)
