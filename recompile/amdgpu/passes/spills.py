"""Lend an expansion registers that hold values: VGPRs wait in scratch, and SGPRs in the lanes of a VGPR."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from fatpack.recompile.amdgpu.isa.generations import Generation
from fatpack.recompile.amdgpu.isa.registers import exec_mask, name_of, numbers
from fatpack.recompile.amdgpu.isa.waits import AWAIT_LOADS

SLOT = 4
_LARGEST_OFFSET = 4095


@dataclass(frozen=True)
class Loan:
    """The lines before and after the use of some registers."""

    registers: int
    save: Sequence[str]
    restore: Sequence[str]


@dataclass(frozen=True)
class SpillArea:
    generation: Generation
    wave_size: int
    offset: int  # In each lane's scratch.
    slots: int
    buffer: int = 0  # The SGPRs that describe scratch, on a GPU without `scratch_*` instructions.

    @property
    def end(self) -> int:
        return self.offset + SLOT * self.slots

    @property
    def needs_base(self) -> bool:
        """Whether an SGPR must hold the offset."""
        takes_constant = self.generation.has_architected_scratch or self.buffer
        return self.end > _LARGEST_OFFSET or not takes_constant

    def enabled_lanes(self, registers: int, base: int) -> Loan:
        moves = [self._moves(name_of(1 << it), slot, base) for slot, it in enumerate(numbers(registers))]
        stores, loads = zip(*moves, strict=True)
        return Loan(registers, [*self._point(base), *stores], [*loads, AWAIT_LOADS])

    def every_lane(self, register: int, base: int, base_is_free: bool) -> Loan:
        """It takes the last slot. A base that is not free waits in M0 meanwhile."""
        store, load = self._moves(name_of(register), self.slots - 1, base)
        before, after = self._point(base), []
        if before and not base_is_free:
            before, after = [f"s_mov_b32 m0, {name_of(base)}", *before], [f"s_mov_b32 {name_of(base)}, m0"]
            after += ["s_mov_b32 m0, -1"] if self.buffer else []  # There it bounds LDS.
        save, restore = self._in_every_lane([store]), self._in_every_lane([load, AWAIT_LOADS])
        return Loan(register, [*before, *save, *after], [*before, *restore, *after])

    def _point(self, base: int) -> list[str]:
        offset = self.offset * (self.wave_size if self.buffer else 1)
        return [f"s_mov_b32 {name_of(base)}, {offset:#x}"] if self.needs_base else []

    def _moves(self, register: str, slot: int, base: int) -> tuple[str, str]:
        offset = f"offset:{SLOT * slot + (0 if self.needs_base else self.offset)}"
        if self.buffer:
            place = f"off, {name_of(self.buffer)}, {name_of(base) if self.needs_base else 0} {offset}"
            return f"buffer_store_dword {register}, {place}", f"buffer_load_dword {register}, {place}"
        size, scalar = self.generation.word_suffix, name_of(base) if self.needs_base else "off"
        return (
            f"scratch_store_{size} off, {register}, {scalar} {offset}",
            f"scratch_load_{size} {register}, off, {scalar} {offset}",
        )

    def _in_every_lane(self, lines: list[str]) -> list[str]:
        """No register is free to keep SCC, so each of its values has a path."""
        mask = exec_mask(self.wave_size)
        invert = f"s_not_b{self.wave_size} {mask}, {mask}"
        others = [invert, *lines, invert]
        when_clear, when_set = [*others, "s_cmp_lg_u32 0, 0"], [*others, "s_cmp_eq_u32 0, 0"]
        return [*lines, "s_cbranch_scc1 8f", *when_clear, "s_branch 9f", "8:", *when_set, "9:"]


def in_lanes(registers: int, bank: int) -> Loan:
    lanes = list(enumerate(name_of(1 << number) for number in numbers(registers)))
    save = [f"v_writelane_b32 {name_of(bank)}, {name}, {lane}" for lane, name in lanes]
    restore = [f"v_readlane_b32 {name}, {name_of(bank)}, {lane}" for lane, name in lanes]
    return Loan(registers, save, restore)
