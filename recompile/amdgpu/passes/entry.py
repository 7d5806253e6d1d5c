"""A prologue that turns the registers a wave starts with into those that its code expects."""

from __future__ import annotations

from collections.abc import Iterator

from fatpack.core.gpus import Processor
from fatpack.formats.device.descriptor import SYSTEM_SGPRS, USER_SGPRS, Descriptor, Field
from fatpack.recompile.amdgpu.generations import Generation
from fatpack.recompile.amdgpu.instruction import UnsupportedError, instruction
from fatpack.recompile.amdgpu.kernel_checks import fewest_user_sgprs
from fatpack.recompile.amdgpu.program import Block, Function
from fatpack.recompile.amdgpu.registers import name_of, sgprs, vgprs

_SCRATCH_SGPRS = (Field.PRIVATE_SEGMENT_BUFFER, Field.FLAT_SCRATCH_INIT)
_WORKITEM_ID_BITS = 10


def entry_descriptor(old: Descriptor, destination: Generation, processor: Processor) -> Descriptor:
    """Ask the destination for the same values, as far as it has them."""
    new = old
    for field in _SCRATCH_SGPRS if destination.has_architected_scratch else ():
        new = new.having(field, 0)
    needed = sum(size for field, size in USER_SGPRS.items() if new[field])
    return new.having(Field.USER_SGPR_COUNT, max(needed, fewest_user_sgprs(new, processor)))


def add_prologue(
    function: Function, new: Descriptor, source: Generation, destination: Generation, used: int
) -> None:
    """`used` are the registers that the kernel and its callees touch: the others need no value."""
    assert function.kernel is not None
    old = function.kernel.descriptor
    _check_understood(old, source is destination)
    expected, given = _initial_sgprs(old), _initial_sgprs(new)
    moves = {expected[key]: given[key] for key in given if used & sgprs(expected[key])}
    lines = list(_move_sgprs(moves))
    if destination.packs_workitem_ids and not source.packs_workitem_ids:
        lines += _unpack_workitem_ids(old[Field.EXTRA_WORKITEM_IDS], used)
    if lines:
        function.blocks.insert(0, Block(list(map(instruction, lines)), next=function.blocks[0]))


def _check_understood(descriptor: Descriptor, is_same_generation: bool) -> None:
    if descriptor[Field.USER_SGPR_COUNT] < sum(
        size for field, size in USER_SGPRS.items() if descriptor[field]
    ):
        raise UnsupportedError("its descriptor enables more user SGPRs than it counts")
    if descriptor.kernarg_preload:
        raise UnsupportedError("it preloads kernel arguments")
    if descriptor[Field.SHARED_VGPR_BLOCKS]:
        raise UnsupportedError("it uses shared VGPRs")
    if descriptor[Field.WORKGROUP_INFO] and not is_same_generation:
        raise UnsupportedError("it asks for the workgroup info SGPR, whose layout differs")


def _initial_sgprs(descriptor: Descriptor) -> dict[tuple[Field, int], int]:
    """The SGPR that holds each word of each enabled value."""
    user = [(field, word) for field, size in USER_SGPRS.items() if descriptor[field] for word in range(size)]
    system = [(field, 0) for field in SYSTEM_SGPRS if descriptor[field]]
    places = [*enumerate(user), *enumerate(system, descriptor[Field.USER_SGPR_COUNT])]
    return {key: register for register, key in places}


def _move_sgprs(moves: dict[int, int]) -> Iterator[str]:
    """`moves` maps destinations to sources and keeps their order, so this order overwrites no source."""
    upward = sorted((to for to, source in moves.items() if to > source), reverse=True)
    downward = sorted(to for to, source in moves.items() if to < source)
    done: set[int] = set()
    for to in (*upward, *downward):
        low, low_source = to & ~1, moves[to] & ~1
        if moves.get(low) == low_source and moves.get(low + 1) == low_source + 1:
            if low not in done:
                yield f"s_mov_b64 {name_of(sgprs(low, 2))}, {name_of(sgprs(low_source, 2))}"
            done.add(low)
        else:
            yield f"s_mov_b32 s{to}, s{moves[to]}"


def _unpack_workitem_ids(extra_ids: int, used: int) -> Iterator[str]:
    for axis in range(min(extra_ids, 2), 0, -1):
        if used & vgprs(axis):
            yield f"v_bfe_u32 v{axis}, v0, {axis * _WORKITEM_ID_BITS}, {_WORKITEM_ID_BITS}"
    if extra_ids:  # Otherwise the hardware leaves the upper bits zero.
        yield f"v_and_b32_e32 v0, {(1 << _WORKITEM_ID_BITS) - 1:#x}, v0"
