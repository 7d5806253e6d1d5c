"""How many registers and how much scratch each function may take from the kernels that run it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce

from fatpack.core.gpus import Processor
from fatpack.formats.device.descriptor import Field
from fatpack.formats.source import align_up
from fatpack.recompile.amdgpu.generations import Generation
from fatpack.recompile.amdgpu.occupancy import allocated, most_vgprs, vgpr_budget, waves_per_simd
from fatpack.recompile.amdgpu.passes.temporaries import Room
from fatpack.recompile.amdgpu.program import Function
from fatpack.recompile.amdgpu.registers import GCN_SGPRS, SGPRS, VGPRS, agpr_count, sgprs, vgpr_count, vgprs

_MOST_INITIAL_SGPRS = 22


def find_room(
    callees: Mapping[Function, Sequence[Function]], processor: Processor, generation: Generation
) -> dict[Function, Room]:
    """`callees` gives the functions that each kernel may run. Other functions get no room."""
    used = {function: function.registers_used() for function in {*callees}.union(*callees.values())}
    rooms: dict[Function, Room] = {}
    for kernel, functions in callees.items():
        together = reduce(int.__or__, map(used.__getitem__, functions), used[kernel])
        room = rooms[kernel] = _kernel_room(kernel, together, processor, generation)
        for function in functions:
            rooms[function] = _shared(rooms.get(function, room), room)
    if generation.needs_queue_pointer:
        # Callers and callees must agree on its place.
        linked = [function for function in rooms if function.kernel is None or callees[function]]
        for group in (linked, *([kernel] for kernel in callees if not callees[kernel])):
            pair = _free_pair(reduce(int.__or__, (rooms[function].used for function in group), 0))
            for function in group:
                rooms[function] = replace(rooms[function], sgprs=GCN_SGPRS & ~pair, queue_pointer=pair)
    return rooms


def _free_pair(used: int) -> int:
    pairs = (sgprs(first, 2) for first in range(_MOST_INITIAL_SGPRS, GCN_SGPRS.bit_length(), 2))
    return next((pair for pair in pairs if not pair & used), 0)


def _kernel_room(function: Function, used: int, processor: Processor, generation: Generation) -> Room:
    kernel = function.kernel
    assert kernel is not None
    descriptor, agprs = kernel.descriptor, agpr_count(used)
    owned, _ = allocated(descriptor, generation)
    count = max(vgpr_count(used), descriptor[Field.EXTRA_WORKITEM_IDS] + 1)
    if used & VGPRS == VGPRS:  # An indexed move may touch any VGPR that the kernel has.
        count = owned
    budget = vgpr_budget(processor, kernel, agprs)
    waves = waves_per_simd(processor, function.wave_size, max(count, owned), agprs)
    # Elsewhere, a spill cannot count on scratch being set up.
    can_spill = generation.has_architected_scratch and not descriptor[Field.DYNAMIC_STACK]
    return Room(
        used=used & ~VGPRS | vgprs(0, count),
        cheap_vgprs=min(budget, most_vgprs(processor, function.wave_size, waves, agprs)),
        most_vgprs=budget,
        spill_offset=align_up(descriptor.scratch_size, 4) if can_spill else None,
        sgprs=GCN_SGPRS if generation.is_gcn else SGPRS,
    )


def _shared(one: Room, other: Room) -> Room:
    offsets = (one.spill_offset, other.spill_offset)
    return Room(
        used=one.used | other.used,
        cheap_vgprs=min(one.cheap_vgprs, other.cheap_vgprs),
        most_vgprs=min(one.most_vgprs, other.most_vgprs),
        spill_offset=None if None in offsets else max(offset or 0 for offset in offsets),
        sgprs=one.sgprs,
    )
