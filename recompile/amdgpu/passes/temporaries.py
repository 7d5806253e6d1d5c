"""Find registers for an expansion's temporaries, at the least cost to the kernel."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce

from fatpack.recompile.amdgpu.analysis.liveness import Liveness
from fatpack.recompile.amdgpu.generations import Generation
from fatpack.recompile.amdgpu.instruction import Instruction, UnsupportedError, instruction
from fatpack.recompile.amdgpu.program import Block, Function
from fatpack.recompile.amdgpu.registers import EVERY_REGISTER, SGPRS, VCC, VGPRS, name_of, numbers, vgprs
from fatpack.recompile.amdgpu.rules import rule

_DWORD = 4
_LARGEST_SCRATCH_OFFSET = 4095
_EVEN_REGISTERS = EVERY_REGISTER // 3
_QUEUE_POINTER, _SPILL_BASE = rule.QUEUE_POINTER.strip("{}"), "spill base"

Assignment = tuple[tuple[str, int], ...]  # Placeholders, and the registers of each.


@dataclass(frozen=True)
class Room:
    """What a function may use, given every kernel that can run it."""

    used: int  # The registers that those kernels and their callees have now.
    cheap_vgprs: int  # Up to this count, no kernel loses occupancy.
    most_vgprs: int  # Beyond this count, a workgroup would not start.
    spill_offset: int | None  # The end of their scratch, or None if a stack can grow without bound.
    sgprs: int = SGPRS  # Those that exist, and are not set aside.
    queue_pointer: int = 0  # The pair that is set aside for it.


@dataclass(frozen=True)
class Demand:
    """What a function's expansions took, which every kernel that runs it must provide."""

    registers: int = 0
    scratch_size: int = 0

    def __or__(self, other: Demand) -> Demand:
        return Demand(self.registers | other.registers, max(self.scratch_size, other.scratch_size))


class NoFreeSgprError(UnsupportedError):
    pass


class NoFreeVgprError(UnsupportedError):
    pass


class Temporaries:
    """In order of preference: spare registers, dead ones, costly spare ones, and a spill to scratch."""

    def __init__(self, function: Function, room: Room, generation: Generation) -> None:
        self._function = function
        self._room = room
        self._generation = generation
        self._busy: dict[Block, list[int]] = {}
        self._taken = self._scratch_size = 0
        self._with_spares: dict[tuple[str, ...], Sequence[Instruction] | None] = {}

    @property
    def demand(self) -> Demand:
        return Demand(self._taken, self._scratch_size)

    def fill_in(self, lines: tuple[str, ...], block: Block, index: int) -> Sequence[Instruction]:
        """The expansion of an instruction, with registers. The function must not have changed yet."""
        if lines not in self._with_spares:
            if not self._room.queue_pointer and rule.QUEUE_POINTER in "".join(lines):
                raise NoFreeSgprError.at(
                    block.instructions[index], "no SGPRs are free to hold the queue's address"
                )
            self._with_spares[lines] = self._fill_with_spares(lines)
        if (expansion := self._with_spares[lines]) is not None:
            return expansion
        scalar_widths, vector_widths = _placeholders(lines, self._function.wave_size)
        scalars = self._find_sgprs(scalar_widths, block, index, 0 if "vcc" not in "".join(lines) else VCC)
        cheap, costly = map(self._spare_vgprs, (self._room.cheap_vgprs, self._room.most_vgprs))
        vectors = self._assign_vgprs(vector_widths, cheap)
        if vectors is None:
            dead = self._room.used & VGPRS & ~self._busy_at(block, index)
            vectors = self._assign_vgprs(vector_widths, cheap | dead)
            vectors = vectors or self._assign_vgprs(vector_widths, costly | dead)
            if vectors is None:
                return self._borrow(lines, scalars, costly | dead, block, index)
        return self._take(lines, scalars + vectors)

    def _fill_with_spares(self, lines: tuple[str, ...]) -> Sequence[Instruction] | None:
        """The same at every place, and without the cost of liveness."""
        scalar_widths, vector_widths = _placeholders(lines, self._function.wave_size)
        scalars = _assign(scalar_widths, self._room.sgprs & ~self._room.used, True)
        vectors = self._assign_vgprs(vector_widths, self._spare_vgprs(self._room.cheap_vgprs))
        return None if scalars is None or vectors is None else self._take(lines, scalars + vectors)

    def _take(self, lines: tuple[str, ...], assignment: Assignment) -> Sequence[Instruction]:
        self._taken |= _registers(assignment)
        if self._room.queue_pointer:
            assignment += ((_QUEUE_POINTER, self._room.queue_pointer),)
        return _instantiate(lines, assignment)

    def _spare_vgprs(self, count: int) -> int:
        return vgprs(0, count) & ~self._room.used

    def _assign_vgprs(self, widths: Assignment, free: int) -> Assignment | None:
        return _assign(widths, free, self._generation.has_agprs)

    def _find_sgprs(self, widths: Assignment, block: Block, index: int, taken: int) -> Assignment:
        found = _assign(widths, self._room.sgprs & ~self._room.used & ~taken, True)
        if found is None:
            usable = self._room.sgprs | (VCC if self._generation.is_gcn else 0)
            found = _assign(widths, usable & ~self._busy_at(block, index) & ~taken, True)
        if found is None:
            raise NoFreeSgprError.at(block.instructions[index], "no SGPR is free for its expansion")
        return found

    def _borrow(
        self, lines: tuple[str, ...], scalars: Assignment, free: int, block: Block, index: int
    ) -> list[Instruction]:
        each, offset = block.instructions[index], self._room.spill_offset
        _, widths = _placeholders(lines, self._function.wave_size)
        lenders = self._room.used & VGPRS & ~(each.reads | each.writes)
        vectors = self._assign_most(widths, free, lenders)
        if vectors is None or offset is None:
            raise NoFreeVgprError.at(each, "no VGPR is free for its expansion, and none can be spilled")
        borrowed = _registers(vectors) & ~free
        self._scratch_size = max(self._scratch_size, offset + _DWORD * borrowed.bit_count())

        save, base = ["s_waitcnt vmcnt(0) lgkmcnt(0)"], "off"  # A load into them may be in flight.
        if self._scratch_size > _LARGEST_SCRATCH_OFFSET:
            ((_, mask),) = self._find_sgprs(((_SPILL_BASE, 1),), block, index, _registers(scalars) | VCC)
            self._taken |= mask
            base = name_of(mask)
            save, offset = [*save, f"s_mov_b32 {base}, {offset:#x}"], 0
        slots = [
            (name_of(1 << number), offset + _DWORD * slot) for slot, number in enumerate(numbers(borrowed))
        ]
        size = "dword" if self._generation.is_gcn else "b32"
        save += [f"scratch_store_{size} off, {name}, {base} offset:{at}" for name, at in slots]
        restore = [f"scratch_load_{size} {name}, off, {base} offset:{at}" for name, at in slots]
        restore.append("s_waitcnt vmcnt(0)")

        body = self._take(lines, scalars + vectors)
        end = max(at for at, line in enumerate(body) if (line.reads | line.writes) & borrowed) + 1
        return [*map(instruction, save), *body[:end], *map(instruction, restore), *body[end:]]

    def _assign_most(self, widths: Assignment, free: int, lenders: int) -> Assignment | None:
        """From the free VGPRs, as far as they go."""
        assignment: Assignment = ()
        for width in widths:
            left = ~_registers(assignment)
            found = self._assign_vgprs((width,), free & left)
            found = found or self._assign_vgprs((width,), (free | lenders) & left)
            if found is None:
                return None
            assignment += found
        return assignment

    def _busy_at(self, block: Block, index: int) -> int:
        if block not in self._busy:
            self._busy[block] = self._liveness.busy_registers(block)
        return self._busy[block][index]

    @cached_property
    def _liveness(self) -> Liveness:
        return Liveness(self._function, self._room.used)


def _registers(assignment: Assignment) -> int:
    return sum(mask for _, mask in assignment)


@lru_cache(maxsize=1 << 14)
def _placeholders(lines: tuple[str, ...], wave_size: int) -> tuple[Assignment, Assignment]:
    """The scalar and the vector temporaries that the lines need, and the width of each."""
    widths = {
        match["whole"]: int(match["width"]) or wave_size // 32
        for match in rule.PLACEHOLDER.finditer("".join(lines))
        if match["whole"] != _QUEUE_POINTER
    }
    widest_first = sorted(widths.items(), key=lambda item: (-item[1], item[0]))
    scalar, vector = (tuple(item for item in widest_first if item[0][0] == file) for file in "sv")
    return scalar, vector


@lru_cache(maxsize=1 << 10)
def _assign(widths: Assignment, free: int, aligns_tuples: bool) -> Assignment | None:
    assignment = []
    for placeholder, width in widths:
        starts = reduce(int.__and__, (free >> word for word in range(width)))
        if width > 1 and aligns_tuples:
            starts &= _EVEN_REGISTERS
        if not starts:
            return None
        mask = (starts & -starts) * ((1 << width) - 1)
        assignment.append((placeholder, mask))
        free &= ~mask
    return tuple(assignment)


@lru_cache(maxsize=1 << 14)
def _instantiate(lines: tuple[str, ...], assignment: Assignment) -> tuple[Instruction, ...]:
    masks = dict(assignment)

    def registers(match: re.Match[str]) -> str:
        mask = masks[match["whole"]]
        return name_of((mask & -mask) << int(match["word"]) if match["word"] else mask)

    return tuple(instruction(rule.PLACEHOLDER.sub(registers, line)) for line in lines)
