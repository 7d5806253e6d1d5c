"""The pass that answers each erratum and hazard of a destination."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from fatpack.core.gpus import Processor
from fatpack.recompile.amdgpu.instruction import Instruction
from fatpack.recompile.amdgpu.passes import hazards, traps
from fatpack.recompile.amdgpu.program import Function
from fatpack.recompile.amdgpu.rules import multiply
from fatpack.recompile.amdgpu.rules.rule import Rule

_MULTIPLY_ADD = "mad-intra-fwd-bug"

# In the order that they run: one that adds a VALU or writes an SGPR comes before those that look at such.
WORKAROUNDS: dict[str, Callable[[Function], list[Instruction]]] = {
    "priv-enabled-trap2-nop-bug": traps.abort_after_traps,
    "vcmpx-permlane-hazard": hazards.separate_compare_from_permlane,
    "d16-write-vgpr32": hazards.wait_for_half_loads,
    "valu-trans-use-hazard": hazards.wait_for_transcendentals,
    "valu-partial-forwarding-hazard": hazards.wait_for_partial_forwarding,
    "valu-mask-write-hazard": hazards.wait_after_mask_writes,
}


def rules_for(processor: Processor) -> tuple[Rule, ...]:
    return (multiply.SEPARATE_MULTIPLY_ADD,) if _MULTIPLY_ADD in processor.errata else ()


def work_around(function: Function, processor: Processor) -> list[tuple[str, Instruction]]:
    """Run the passes. Returns each erratum that they found, with the instruction that it affects."""
    passes = ((name, workaround) for name, workaround in WORKAROUNDS.items() if name in processor.errata)
    return [(name, each) for name, workaround in passes for each in workaround(function)]


def find_errata(function: Function, processor: Processor) -> Iterator[tuple[str, Instruction]]:
    """What finished code has left undone. This spoils `function`."""
    if _MULTIPLY_ADD in processor.errata:
        yield from ((_MULTIPLY_ADD, each) for each in filter(multiply.has_overlap, function))
    yield from work_around(function, processor)
