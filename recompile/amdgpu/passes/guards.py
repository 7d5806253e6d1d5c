"""Find the accesses that gfx8 could get wrong where gfx9 does not. The rules give each a slow path."""

from __future__ import annotations

from fatpack.core.model import Problem
from fatpack.formats.device.descriptor import Descriptor, Field
from fatpack.recompile.amdgpu.analysis.alignment import NEEDS_ALIGNMENT, WIDE_FLAT_ACCESS, requirement_of
from fatpack.recompile.amdgpu.analysis.facts import unproven
from fatpack.recompile.amdgpu.analysis.multiples import derive_zeros, is_multiple
from fatpack.recompile.amdgpu.passes.translation import Context
from fatpack.recompile.amdgpu.program import Function, note
from fatpack.recompile.amdgpu.rules.rule import Note

_GUARDED = Problem(
    "alignment-guard",
    "some LDS, scratch or flat addresses are not proven aligned; those kernels check them as they run, "
    "and move a misaligned value byte by byte, which is slow",
)


def note_misalignment(function: Function, context: Context) -> None:
    """gfx8 silently rounds a misaligned address in LDS or scratch down. Most are proven aligned."""
    doubts = unproven(
        function,
        derive_zeros,
        NEEDS_ALIGNMENT,
        lambda each, facts: not is_multiple(facts, *requirement_of(each)[:3]),
    )
    note(doubts, Note.MAY_BE_MISALIGNED)
    function.warnings += [_GUARDED] if doubts else []


def has_flat_scratch(descriptor: Descriptor) -> bool:
    return bool(descriptor[Field.PRIVATE_SEGMENT] and descriptor[Field.FLAT_SCRATCH_INIT])


def note_stack_pointers(function: Function, context: Context) -> None:
    if any(map(has_flat_scratch, context.descriptors)):
        note(function.places(WIDE_FLAT_ACCESS), Note.MAY_REACH_SCRATCH)
