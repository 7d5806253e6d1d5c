"""Find registers for an expansion's temporaries, at the least cost to the kernel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from fatpack.recompile.amdgpu.analysis.liveness import Liveness
from fatpack.recompile.amdgpu.instruction import Instruction, UnsupportedError, instruction
from fatpack.recompile.amdgpu.program import Block, Function
from fatpack.recompile.amdgpu.registers import SGPRS, VGPRS, name_of, numbers, vgprs
from fatpack.recompile.amdgpu.rules import rule

_DWORD = 4
_LARGEST_SCRATCH_OFFSET = 4095
_EVEN_REGISTERS = int("01" * 64, 2)
_VGPR_WIDTHS = {rule.VGPR_PAIR: 2, rule.VGPR_A: 1, rule.VGPR_B: 1}

Assignment = tuple[tuple[str, int], ...]  # Placeholders, and the registers of each.


@dataclass(frozen=True)
class Room:
    """What a function may use, given every kernel that can run it."""

    used: int  # The registers that those kernels and their callees have now.
    cheap_vgprs: int  # Up to this count, no kernel loses occupancy.
    most_vgprs: int  # Beyond this count, a workgroup would not start.
    spill_offset: int | None  # The end of their scratch, or None if a stack can grow without bound.


@dataclass(frozen=True)
class Demand:
    """What a function's expansions took, which every kernel that runs it must provide."""

    registers: int = 0
    scratch_size: int = 0

    def __or__(self, other: Demand) -> Demand:
        return Demand(self.registers | other.registers, max(self.scratch_size, other.scratch_size))


class NoFreeSgprError(UnsupportedError):
    pass


class Temporaries:
    """In order of preference: spare registers, dead ones, costly spare ones, and a spill to scratch."""

    def __init__(self, function: Function, room: Room) -> None:
        self._function = function
        self._room = room
        self._busy: dict[Block, list[int]] = {}
        self._taken = self._scratch_size = 0

    @property
    def demand(self) -> Demand:
        return Demand(self._taken, self._scratch_size)

    def fill_in(self, lines: tuple[str, ...], block: Block, index: int) -> Sequence[Instruction]:
        """The expansion of an instruction, with registers. The function must not have changed yet."""
        scalar_widths, vector_widths = _placeholders(lines, self._function.wave_size)
        scalars = self._find_sgprs(scalar_widths, block, index)
        used, room = self._room.used, self._room
        cheap, costly = (vgprs(0, count) & ~used for count in (room.cheap_vgprs, room.most_vgprs))
        vectors = _assign(vector_widths, cheap)
        if vectors is None:
            dead = used & VGPRS & ~self._busy_at(block, index)
            vectors = _assign(vector_widths, cheap | dead) or _assign(vector_widths, costly | dead)
        if vectors is None:
            return self._borrow(lines, scalars, block, index)
        self._taken |= _registers(vectors)
        return _instantiate(lines, scalars + vectors)

    def _find_sgprs(self, widths: Assignment, block: Block, index: int, taken: int = 0) -> Assignment:
        found = _assign(widths, SGPRS & ~self._room.used & ~taken)
        if found is None:
            found = _assign(widths, SGPRS & ~self._busy_at(block, index) & ~taken)
        if found is None:
            raise NoFreeSgprError.at(block.instructions[index], "no SGPR is free for its expansion")
        self._taken |= _registers(found)
        return found

    def _borrow(
        self, lines: tuple[str, ...], scalars: Assignment, block: Block, index: int
    ) -> list[Instruction]:
        each, offset = block.instructions[index], self._room.spill_offset
        _, widths = _placeholders(lines, self._function.wave_size)
        vectors = _assign(widths, self._room.used & VGPRS & ~(each.reads | each.writes))
        if vectors is None or offset is None:
            raise UnsupportedError.at(each, "no VGPR is free for its expansion, and none can be spilled")
        borrowed = _registers(vectors)
        self._taken |= borrowed
        self._scratch_size = max(self._scratch_size, offset + _DWORD * borrowed.bit_count())

        save, base = ["s_waitcnt vmcnt(0) lgkmcnt(0)"], "off"  # A load into them may be in flight.
        if self._scratch_size > _LARGEST_SCRATCH_OFFSET:
            ((_, mask),) = self._find_sgprs(((rule.SGPR, 1),), block, index, _registers(scalars))
            base = name_of(mask)
            save, offset = [*save, f"s_mov_b32 {base}, {offset:#x}"], 0
        slots = [
            (name_of(1 << number), offset + _DWORD * slot) for slot, number in enumerate(numbers(borrowed))
        ]
        save += [f"scratch_store_b32 off, {name}, {base} offset:{at}" for name, at in slots]
        restore = [f"scratch_load_b32 {name}, off, {base} offset:{at}" for name, at in slots]
        restore.append("s_waitcnt vmcnt(0)")

        body = _instantiate(lines, scalars + vectors)
        end = max(at for at, line in enumerate(body) if (line.reads | line.writes) & borrowed) + 1
        return [*map(instruction, save), *body[:end], *map(instruction, restore), *body[end:]]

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
    text = "\n".join(lines)
    scalar = {rule.LANE_MASK: wave_size // 32, rule.SGPR: 1}
    return (
        tuple(item for item in scalar.items() if item[0] in text),
        # Either half of the pair stands for it.
        tuple(item for item in _VGPR_WIDTHS.items() if item[0].rstrip("}") in text),
    )


@lru_cache(maxsize=1 << 10)
def _assign(widths: Assignment, free: int) -> Assignment | None:
    assignment = []
    for placeholder, width in widths:
        starts = free & free >> 1 if width == 2 else free
        if width == 2 and free & SGPRS:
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
    if pair := masks.get(rule.VGPR_PAIR):
        masks[rule.PAIR_LOW], masks[rule.PAIR_HIGH] = (1 << number for number in numbers(pair))
    names = {placeholder.strip("{}"): name_of(mask) for placeholder, mask in masks.items()}
    return tuple(instruction(line.format_map(names)) for line in lines)
