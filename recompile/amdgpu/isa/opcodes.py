"""What each opcode does, and how each instruction set spells it. The table is `opcodes.toml`."""

from __future__ import annotations

import re
import tomllib
from collections import defaultdict
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from fatpack.recompile.amdgpu.isa.registers import EXEC, M0, SGPRS, VCC, VGPRS


class Unit(StrEnum):
    SALU = auto()  # Branches and waits too.
    SMEM = auto()
    VALU = auto()
    LDS = auto()
    VMEM = auto()  # Global, scratch, buffer, image and flat accesses.
    CACHE = auto()
    GRAPHICS = auto()


class Role(StrEnum):
    """What an operand is for. The table explains each."""

    RESULT = auto()
    PART = auto()
    ACCUMULATOR = auto()
    MASK_RESULT = auto()
    SOURCE = auto()
    LANE_MASK = auto()
    ADDRESS = auto()
    DESCRIPTOR = auto()
    DATA = auto()
    CONSTANT = auto()


class Trait(StrEnum):
    TRANSCENDENTAL = auto()
    CROSSES_LANES = auto()
    FLAT = auto()  # It may reach LDS too, and counts on both counters.
    LOAD = auto()  # Reads of LDS and of images are not loads here.
    ATOMIC = auto()  # Outside LDS. It has its first role only if it returns a value.
    BRANCH = auto()  # By the distance in its operand.
    CALL = auto()
    NEVER_FALLS_THROUGH = auto()
    USES_PROGRAM_COUNTER = auto()  # In some other way.


_WRITTEN = {Role.RESULT, Role.PART, Role.ACCUMULATOR, Role.MASK_RESULT}
_NEED_DECODING = {Trait.BRANCH, Trait.NEVER_FALLS_THROUGH, Trait.USES_PROGRAM_COUNTER}
_IMPLICIT = {"scc": 0, "vcc": VCC, "exec": EXEC, "m0": M0, "sgprs": SGPRS, "vgprs": VGPRS}
_BRACES = re.compile(r"[{}]")


@dataclass(frozen=True, slots=True)
class Opcode:
    """The effects of a name, on whichever instruction set. Hot loops read these, so none is a property."""

    name: str
    is_known: bool
    unit: Unit | None
    roles: tuple[Role, ...]
    is_valu: bool
    is_salu: bool
    is_smem: bool
    is_lds: bool
    is_vmem: bool
    controls_caches: bool
    is_transcendental: bool
    crosses_lanes: bool
    is_flat: bool
    is_load: bool
    is_atomic: bool
    is_branch: bool
    is_call: bool
    never_falls_through: bool
    needs_decoding: bool  # It ends a block, takes the program counter, or is not known.
    results: int  # How many leading operands it writes. An atomic writes its first only if it returns.
    reads_result: bool
    may_keep_part_of_result: bool
    reads_lane_mask: bool  # In its last operand.
    implicit_reads: int
    implicit_writes: int
    reads_scc: bool
    writes_scc: bool
    # With this many, it names a mask result too: so do gfx8's additions, and v_cmpx before gfx10.
    operands_with_extra_result: int = 0


def _opcode(
    name: str, unit: Unit | None = None, roles: str = "", reads: str = "", writes: str = "", traits: str = ""
) -> Opcode:
    """The arguments after the unit are the keys of a group."""
    operands, has = tuple(map(Role, roles.split())), set(map(Trait, traits.split()))
    return Opcode(
        name=name,
        is_known=True,
        unit=unit,
        roles=operands,
        is_valu=unit is Unit.VALU,
        is_salu=unit is Unit.SALU,
        is_smem=unit is Unit.SMEM,
        is_lds=unit is Unit.LDS,
        is_vmem=unit is Unit.VMEM,
        controls_caches=unit is Unit.CACHE,
        is_transcendental=Trait.TRANSCENDENTAL in has,
        crosses_lanes=Trait.CROSSES_LANES in has,
        is_flat=Trait.FLAT in has,
        is_load=Trait.LOAD in has,
        is_atomic=Trait.ATOMIC in has,
        is_branch=Trait.BRANCH in has,
        is_call=Trait.CALL in has,
        never_falls_through=Trait.NEVER_FALLS_THROUGH in has,
        needs_decoding=bool(has & _NEED_DECODING),
        results=sum(role in _WRITTEN for role in operands),
        reads_result=Role.ACCUMULATOR in operands,
        may_keep_part_of_result=Role.PART in operands,
        reads_lane_mask=operands[-1:] == (Role.LANE_MASK,),
        implicit_reads=sum(_IMPLICIT[it] for it in reads.split()),
        implicit_writes=sum(_IMPLICIT[it] for it in writes.split()),
        reads_scc="scc" in reads.split(),
        writes_scc="scc" in writes.split(),
    )


class Meaning(NamedTuple):
    """One opcode of a row."""

    effects: dict[str, Any]  # Its group's unit and keys.
    columns: dict[str, int]  # By instruction set, its place in `names`.
    names: tuple[str, ...]

    def on(self, instruction_set: str) -> str | None:
        return self.names[self.columns[instruction_set]] if instruction_set in self.columns else None


class Table:
    def __init__(self, text: str) -> None:
        units = tomllib.loads(text)
        self.sets: list[str] = units.pop("sets")
        self.meanings: dict[str, list[Meaning]] = defaultdict(list)  # By each of their names.
        for unit, groups in units.items():
            for group in groups:
                for row in group.pop("rows"):
                    self._add({"unit": Unit(unit), **group}, row)

    def _add(self, effects: dict[str, Any], row: dict[str, str]) -> None:
        columns = {name: at for at, key in enumerate(row) for name in self._sets_in(key)}
        for names in zip(*map(_expand, row.values()), strict=True):
            meaning = Meaning(effects, columns, names)
            for name in names:
                self.meanings[name].append(meaning)

    def _sets_in(self, key: str) -> list[str]:
        found = []
        for part in key.split():
            first, last = part.split("..") if ".." in part else (part, part)
            start, stop = self.sets.index(first) if first else 0, self.sets.index(last) + 1 if last else None
            found += self.sets[start:stop]
        return found

    def opcode(self, name: str) -> Opcode:
        if name not in self.meanings:
            return replace(_opcode(name), is_known=False, needs_decoding=True)
        variants = {_opcode(name, **meaning.effects) for meaning in self.meanings[name]}
        plain, *others = sorted(variants, key=lambda it: len(it.roles))
        for other in others:
            at = plain.results
            roles = (*plain.roles[:at], Role.MASK_RESULT, *plain.roles[at:])
            if other != replace(plain, roles=roles, results=at + 1):
                raise ValueError(f"the rows that spell {name} disagree on its effects")
        return replace(plain, operands_with_extra_result=len(others[0].roles)) if others else plain

    def spelling(self, name: str, source: str, destination: str) -> str | None:
        return next((it.on(destination) for it in self.meanings.get(name, ()) if it.on(source) == name), None)


def _expand(patterns: str) -> list[str]:
    """`a{b,c} d` gives ab, ac and d."""
    choices = ([piece.split(",") for piece in _BRACES.split(pattern)] for pattern in patterns.split())
    return ["".join(pieces) for each in choices for pieces in product(*each)]


@cache
def table() -> Table:
    return Table(Path(__file__).with_suffix(".toml").read_text("utf-8"))


@cache
def opcode_named(name: str) -> Opcode:
    """Labels, and `.long` for bytes that are no instruction, are parsed as instructions too."""
    if name == ".long":
        return _opcode(name, traits=Trait.NEVER_FALLS_THROUGH)
    return _opcode(name) if name.endswith(":") else table().opcode(name)


@cache
def spelling(name: str, source: str, destination: str) -> str | None:
    """The destination's name for an opcode of the source, if it has one with the same meaning."""
    return table().spelling(name, source, destination)
