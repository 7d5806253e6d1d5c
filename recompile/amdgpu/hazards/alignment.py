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
from fatpack.recompile.amdgpu.analysis.alignment import derive_zeros, is_multiple
from fatpack.recompile.amdgpu.analysis.facts import unproven
from fatpack.recompile.amdgpu.analysis.kernel_checks import over_vgpr_budget
from fatpack.recompile.amdgpu.isa.instruction import Instruction
from fatpack.recompile.amdgpu.program import Function, Place, note
from fatpack.recompile.amdgpu.rules.rule import Note
from fatpack.recompile.amdgpu.rules.wide_accesses import WIDE_ACCESS

LDS_MISALIGNED = "lds-misaligned-bug"


def _exposed(kernel: Function, callees: Sequence[Function], processor: Processor) -> list[Function]:
    """The functions with accesses that the bug could reach."""
    if LDS_MISALIGNED in processor.errata and kernel.kernel and kernel.kernel.descriptor[Field.WGP_MODE]:
        return [function for function in (kernel, *callees) if function.has(WIDE_ACCESS)]
    return []


def _may_be_misaligned(each: Instruction, facts: int) -> bool:
    alignment = 8 if each.name.endswith(("b64", "x2")) else 16
    return not is_multiple(facts, each.operands[each.address_index], each.offset, alignment)


def doubtful_accesses(kernel: Function, callees: Sequence[Function], processor: Processor) -> Iterator[Place]:
    """Those that the bug could reach, and that are not proven aligned."""
    for function in _exposed(kernel, callees, processor):
        yield from unproven(function, derive_zeros, WIDE_ACCESS, _may_be_misaligned)


def avoid_misalignment_bug(function: Function, callees: Sequence[Function], processor: Processor) -> None:
    if function.kernel is None or not _exposed(function, callees, processor):
        return
    in_cu_mode = replace(function.kernel, descriptor=function.kernel.descriptor.having(Field.WGP_MODE, 0))
    if over_vgpr_budget(in_cu_mode, processor) is None:
        function.kernel = in_cu_mode
    else:
        note(doubtful_accesses(function, callees, processor), Note.MAY_BE_MISALIGNED)
