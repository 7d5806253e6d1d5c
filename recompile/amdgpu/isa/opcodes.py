"""What each opcode does, and how each instruction set spells it. The table is `opcodes.toml`."""

from __future__ import annotations

import re
import tomllib
from collections import defaultdict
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


class Opcode:
    """The effects of a name, on whichever instruction set. Hot loops read these, so none is a property."""

    def __init__(
        self,
        name: str,
        unit: Unit | None = None,
        roles: str = "",
        reads: str = "",
        writes: str = "",
        traits: str = "",
        is_known: bool = True,
    ) -> None:
        """From the unit to the traits, the arguments are the keys of a group."""
        self.name, self.unit, self.is_known = name, unit, is_known
        self.is_valu = unit is Unit.VALU
        self.is_salu = unit is Unit.SALU
        self.is_smem = unit is Unit.SMEM
        self.is_lds = unit is Unit.LDS
        self.is_vmem = unit is Unit.VMEM
        self.controls_caches = unit is Unit.CACHE

        has = set(map(Trait, traits.split()))
        self.is_transcendental = Trait.TRANSCENDENTAL in has
        self.crosses_lanes = Trait.CROSSES_LANES in has
        self.is_flat = Trait.FLAT in has
        self.is_load = Trait.LOAD in has
        self.is_atomic = Trait.ATOMIC in has
        self.is_branch = Trait.BRANCH in has
        self.is_call = Trait.CALL in has
        self.never_falls_through = Trait.NEVER_FALLS_THROUGH in has
        # It ends a block, takes the program counter, or is not known.
        self.needs_decoding = bool(has & _NEED_DECODING) or not is_known

        self.roles = tuple(map(Role, roles.split()))
        self.results = sum(role in _WRITTEN for role in self.roles)  # How many leading operands it writes.
        self.reads_result = Role.ACCUMULATOR in self.roles
        self.may_keep_part_of_result = Role.PART in self.roles
        self.reads_lane_mask = self.roles[-1:] == (Role.LANE_MASK,)
        # With this many, it names a mask result too: so do gfx8's additions, and v_cmpx before gfx10.
        self.operands_with_extra_result = 0

        self.implicit_reads = sum(_IMPLICIT[it] for it in reads.split())
        self.implicit_writes = sum(_IMPLICIT[it] for it in writes.split())
        self.reads_scc, self.writes_scc = "scc" in reads.split(), "scc" in writes.split()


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
            return Opcode(name, is_known=False)
        rows = [meaning.effects for meaning in self.meanings[name]]
        plain = min(rows, key=lambda effects: len(effects.get("roles", "").split()))
        opcode = Opcode(name, **plain)
        roles = (*opcode.roles[: opcode.results], Role.MASK_RESULT, *opcode.roles[opcode.results :])
        for other in (effects for effects in rows if effects != plain):
            if other != plain | {"roles": " ".join(roles)}:
                raise ValueError(f"the rows that spell {name} disagree on its effects")
            opcode.operands_with_extra_result = len(roles)
        return opcode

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
        return Opcode(name, traits=Trait.NEVER_FALLS_THROUGH)
    return Opcode(name) if name.endswith(":") else table().opcode(name)


@cache
def spelling(name: str, source: str, destination: str) -> str | None:
    """The destination's name for an opcode of the source, if it has one with the same meaning."""
    return table().spelling(name, source, destination)
