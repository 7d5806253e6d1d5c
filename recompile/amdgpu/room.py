"""How many registers and how much scratch each function may take from the kernels that run it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce

from fatpack.core.gpus import Processor
from fatpack.formats.device.descriptor import Field
from fatpack.formats.source import align_up
from fatpack.recompile.amdgpu.occupancy import most_vgprs, vgpr_budget, waves_per_simd
from fatpack.recompile.amdgpu.passes.temporaries import Room
from fatpack.recompile.amdgpu.program import Function
from fatpack.recompile.amdgpu.registers import VGPRS, vgpr_count, vgprs


def find_room(callees: Mapping[Function, Sequence[Function]], processor: Processor) -> dict[Function, Room]:
    """`callees` gives the functions that each kernel may run. Other functions get no room."""
    used = {function: function.registers_used() for function in {*callees}.union(*callees.values())}
    rooms: dict[Function, Room] = {}
    for kernel, functions in callees.items():
        room = rooms[kernel] = _kernel_room(
            kernel, reduce(int.__or__, map(used.__getitem__, functions), used[kernel]), processor
        )
        for function in functions:
            rooms[function] = _shared(rooms.get(function, room), room)
    return rooms


def _kernel_room(function: Function, used: int, processor: Processor) -> Room:
    kernel = function.kernel
    assert kernel is not None
    descriptor = kernel.descriptor
    count = max(vgpr_count(used), descriptor[Field.EXTRA_WORKITEM_IDS] + 1)
    if used & VGPRS == VGPRS:  # An indexed move may touch any VGPR that the kernel has.
        count = descriptor.vgpr_count
    budget = vgpr_budget(processor, kernel)
    waves = waves_per_simd(processor, function.wave_size, max(count, descriptor.vgpr_count))
    return Room(
        used=used & ~VGPRS | vgprs(0, count),
        cheap_vgprs=min(budget, most_vgprs(processor, function.wave_size, waves)),
        most_vgprs=budget,
        spill_offset=None if descriptor[Field.DYNAMIC_STACK] else align_up(descriptor.scratch_size, 4),
    )


def _shared(one: Room, other: Room) -> Room:
    offsets = (one.spill_offset, other.spill_offset)
    return Room(
        used=one.used | other.used,
        cheap_vgprs=min(one.cheap_vgprs, other.cheap_vgprs),
        most_vgprs=min(one.most_vgprs, other.most_vgprs),
        spill_offset=None if None in offsets else max(offset or 0 for offset in offsets),
    )
