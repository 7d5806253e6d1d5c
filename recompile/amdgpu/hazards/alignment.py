"""LDSMisalignedBug: in WGP mode, gfx10.1 gets a wide LDS or flat access wrong unless it is naturally aligned.

Code for other GPUs need not align them, and splitting one could tear an atomic access. So a kernel that has
any runs in CU mode, which the bug does not reach. Code for WGP mode orders memory at least as strongly.
A kernel that is too large for one CU stays as it is, and each access that is not proven aligned is split.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from fatpack.core.gpus import Processor
from fatpack.formats.device.descriptor import Field
from fatpack.recompile.amdgpu.analysis.facts import facts_before
from fatpack.recompile.amdgpu.analysis.kernel_checks import over_vgpr_budget
from fatpack.recompile.amdgpu.analysis.multiples import derive_zeros, is_multiple
from fatpack.recompile.amdgpu.isa.instruction import Instruction, noted
from fatpack.recompile.amdgpu.isa.operands import offset_of
from fatpack.recompile.amdgpu.program import Block, Function
from fatpack.recompile.amdgpu.rules.wide_accesses import IN_DOUBT, WIDE_ACCESS

LDS_MISALIGNED = "lds-misaligned-bug"


def _wide_accesses(
    kernel: Function, callees: Sequence[Function], processor: Processor
) -> dict[Function, set[Instruction]]:
    """Those that the bug could reach."""
    if (
        LDS_MISALIGNED not in processor.errata
        or not kernel.kernel
        or not kernel.kernel.descriptor[Field.WGP_MODE]
    ):
        return {}
    found = {it: {each for each in set(it) if WIDE_ACCESS.fullmatch(each.name)} for it in (kernel, *callees)}
    return {function: accesses for function, accesses in found.items() if accesses}


def _doubts(
    kernel: Function, callees: Sequence[Function], processor: Processor
) -> Iterator[tuple[Block, int]]:
    for function, accesses in _wide_accesses(kernel, callees, processor).items():
        for block, index, facts in facts_before(function, derive_zeros, accesses):
            each = block.instructions[index]
            alignment = 8 if each.name.endswith(("b64", "x2")) else 16
            if not is_multiple(facts, each.operands[bool(each.writes)], offset_of(each), alignment):
                yield block, index


def doubtful_access(
    kernel: Function, callees: Sequence[Function], processor: Processor
) -> Instruction | None:
    """One that the bug could reach, and that is not proven aligned."""
    return next((block.instructions[index] for block, index in _doubts(kernel, callees, processor)), None)


def avoid_misalignment_bug(function: Function, callees: Sequence[Function], processor: Processor) -> None:
    if function.kernel is None or not _wide_accesses(function, callees, processor):
        return
    in_cu_mode = replace(function.kernel, descriptor=function.kernel.descriptor.having(Field.WGP_MODE, 0))
    if over_vgpr_budget(in_cu_mode, processor) is None:
        function.kernel = in_cu_mode
        return
    for block, index in list(_doubts(function, callees, processor)):
        block.instructions[index] = noted(block.instructions[index], IN_DOUBT)
