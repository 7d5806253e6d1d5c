"""Find the accesses that gfx8 could get wrong where gfx9 does not. The rules give each a slow path."""

from __future__ import annotations

from fatpack.core.model import Problem
from fatpack.formats.device.descriptor import Descriptor, Field
from fatpack.recompile.amdgpu.analysis.facts import facts_before
from fatpack.recompile.amdgpu.analysis.multiples import derive_zeros, is_multiple
from fatpack.recompile.amdgpu.isa.instruction import noted
from fatpack.recompile.amdgpu.passes.context import Context
from fatpack.recompile.amdgpu.program import Function
from fatpack.recompile.amdgpu.rules.gfx8.alignment import (
    MAY_BE_MISALIGNED,
    MAY_REACH_SCRATCH,
    WIDE_FLAT_ACCESS,
    requirement_of,
)

_GUARDED = Problem(
    "alignment-guard",
    "some LDS, scratch or flat addresses are not proven aligned; those kernels check them as they run, "
    "and move a misaligned value byte by byte, which is slow",
)


def note_misalignment(function: Function, context: Context) -> None:
    """gfx8 silently rounds a misaligned address in LDS or scratch down. Most are proven aligned."""
    requirements = {each: it for each in set(function) if (it := requirement_of(each))}
    for block, index, facts in (
        facts_before(function, derive_zeros, set(requirements)) if requirements else ()
    ):
        each = block.instructions[index]
        address, offset, alignment, _ = requirements[each]
        if not is_multiple(facts, address, offset, alignment):
            block.instructions[index] = noted(each, MAY_BE_MISALIGNED)
            function.warnings += [] if _GUARDED in function.warnings else [_GUARDED]


def has_flat_scratch(descriptor: Descriptor) -> bool:
    return bool(descriptor[Field.PRIVATE_SEGMENT] and descriptor[Field.FLAT_SCRATCH_INIT])


def note_stack_pointers(function: Function, context: Context) -> None:
    if any(map(has_flat_scratch, context.descriptors)):
        function.substitute(
            lambda each: [noted(each, MAY_REACH_SCRATCH)] if WIDE_FLAT_ACCESS.fullmatch(each.name) else None
        )
