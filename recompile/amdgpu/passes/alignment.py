"""LDSMisalignedBug: in WGP mode, gfx10.1 gets a wide LDS or flat access wrong unless it is naturally aligned.

Code for other GPUs need not align them, and splitting one could tear an atomic access. So a kernel that has
any runs in CU mode, which the bug does not reach. Code for WGP mode orders memory at least as strongly.
A kernel that is too large for one CU stays as it is, if each such access is proven aligned.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from fatpack.core.gpus import Processor
from fatpack.formats.device.descriptor import Field
from fatpack.recompile.amdgpu.analysis.facts import facts_before
from fatpack.recompile.amdgpu.analysis.multiples import derive_zeros, is_multiple
from fatpack.recompile.amdgpu.instruction import Instruction, UnsupportedError
from fatpack.recompile.amdgpu.kernel_checks import over_vgpr_budget
from fatpack.recompile.amdgpu.program import Function
from fatpack.recompile.amdgpu.rules.operands import offset_of

LDS_MISALIGNED = "lds-misaligned-bug"
# An atomic operation is aligned by definition.
_WIDE = re.compile(r"ds_(read|write)(2|2st64)?_b(64|96|128)|flat_(load|store)_dwordx\d")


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
    found = {it: {each for each in set(it) if _WIDE.fullmatch(each.name)} for it in (kernel, *callees)}
    return {function: accesses for function, accesses in found.items() if accesses}


def doubtful_access(
    kernel: Function, callees: Sequence[Function], processor: Processor
) -> Instruction | None:
    """One that the bug could reach, and that is not proven aligned."""
    for function, accesses in _wide_accesses(kernel, callees, processor).items():
        for block, index, facts in facts_before(function, derive_zeros, accesses):
            each = block.instructions[index]
            alignment = 8 if each.name.endswith(("b64", "x2")) else 16
            if not is_multiple(facts, each.operands[bool(each.writes)], offset_of(each), alignment):
                return each
    return None


def avoid_misalignment_bug(function: Function, callees: Sequence[Function], processor: Processor) -> None:
    if function.kernel is None or not _wide_accesses(function, callees, processor):
        return
    in_cu_mode = replace(function.kernel, descriptor=function.kernel.descriptor.having(Field.WGP_MODE, 0))
    if (problem := over_vgpr_budget(in_cu_mode, processor)) is None:
        function.kernel = in_cu_mode
    elif access := doubtful_access(function, callees, processor):
        raise UnsupportedError(
            f"`{access.text}` may be misaligned, which only CU mode allows, and there {problem}"
        )
