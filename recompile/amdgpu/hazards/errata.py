"""The pass that answers each erratum and hazard of a destination."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from fatpack.core.gpus import Processor, processors
from fatpack.core.target import Target
from fatpack.recompile.amdgpu.hazards import gfx9 as wait_states
from fatpack.recompile.amdgpu.hazards import gfx10 as rdna1_hazards
from fatpack.recompile.amdgpu.hazards import gfx11 as hazards
from fatpack.recompile.amdgpu.hazards import gfx12 as gfx12_hazards
from fatpack.recompile.amdgpu.hazards import traps
from fatpack.recompile.amdgpu.isa.instruction import Instruction
from fatpack.recompile.amdgpu.program import Function
from fatpack.recompile.amdgpu.rules import multiply, rdna2_to_rdna1
from fatpack.recompile.amdgpu.rules.rule import Rule
from fatpack.recompile.amdgpu.writing.layout import BAD_BRANCH_DISTANCE

_MULTIPLY_ADD, _XNACK = "mad-intra-fwd-bug", "xnack-soft-clauses"

# In the order that they run: one that adds a VALU or writes an SGPR comes before those that look at such.
WORKAROUNDS: dict[str, Callable[[Function], list[Instruction]]] = {
    "priv-enabled-trap2-nop-bug": traps.abort_after_traps,
    "vcmpx-permlane-hazard": hazards.separate_compare_from_permlane,
    "d16-write-vgpr32": hazards.wait_for_half_loads,
    "valu-trans-use-hazard": hazards.wait_for_transcendentals,
    "valu-partial-forwarding-hazard": hazards.wait_for_partial_forwarding,
    "valu-mask-write-hazard": hazards.wait_after_mask_writes,
    "smem-to-vector-write-hazard": rdna1_hazards.separate_scalar_loads_from_vector_writes,
    "vmem-to-scalar-write-hazard": rdna1_hazards.wait_before_scalar_writes,
    "vcmpx-exec-war-hazard": rdna1_hazards.wait_before_compares_into_exec,
    "lds-branch-vmem-war-hazard": rdna1_hazards.wait_between_lds_and_memory,
    "vmem-write-vgpr-out-of-order": gfx12_hazards.wait_between_loads_of_one_register,
    "flat-write-vgpr-out-of-order": gfx12_hazards.wait_between_loads_of_one_register,
    "wmma-hazard": gfx12_hazards.separate_matrix_products,
    "valu-read-sgpr-hazard": gfx12_hazards.wait_for_sgpr_writes,
    _XNACK: wait_states.break_soft_clauses,
    "gcn-wait-states": wait_states.add_gcn_wait_states,
    "gfx940-wait-states": wait_states.add_gfx942_wait_states,
}
# Rules and the layout answer these, and one instruction shows each.
_AFFECTS: dict[str, Callable[[Instruction], bool]] = {
    _MULTIPLY_ADD: multiply.has_overlap,
    "flat-segment-offset-bug": rdna2_to_rdna1.has_flat_offset,
    "negative-unaligned-scratch-offset-bug": rdna2_to_rdna1.has_bad_scratch_offset,
    "inst-fwd-prefetch-bug": lambda each: each.name == "s_inst_prefetch",
    "offset-3f-bug": lambda each: each.opcode.is_branch and int(each.operands[0], 0) == BAD_BRANCH_DISTANCE,
}


def rules_for(processor: Processor) -> tuple[Rule, ...]:
    return (multiply.SEPARATE_MULTIPLY_ADD,) if _MULTIPLY_ADD in processor.errata else ()


def errata_of(target: Target) -> list[str]:
    return [
        name for name in processors()[target.processor].errata if name != _XNACK or target.xnack is not False
    ]


def work_around(function: Function, target: Target) -> list[tuple[str, Instruction]]:
    """Run the passes. Returns each erratum that they found, with the instruction that it affects."""
    errata = errata_of(target)
    passes = ((name, workaround) for name, workaround in WORKAROUNDS.items() if name in errata)
    return [(name, each) for name, workaround in passes for each in workaround(function)]


def find_errata(function: Function, target: Target) -> Iterator[tuple[str, Instruction]]:
    """What finished code has left undone. This spoils `function`."""
    distinct = dict.fromkeys(function)
    for name in filter(_AFFECTS.__contains__, errata_of(target)):
        yield from ((name, each) for each in filter(_AFFECTS[name], distinct))
    yield from work_around(function, target)
