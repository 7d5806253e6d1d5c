"""LDSMisalignedBug: in WGP mode, gfx10.1 gets a wide LDS or flat access wrong unless it is naturally aligned.

Code for other GPUs need not align them, and splitting one could tear an atomic access. So a kernel that has
any runs in CU mode, which the bug does not reach. Code for WGP mode orders memory at least as strongly.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace

from fatpack.core.gpus import Processor
from fatpack.formats.device.code_object import Kernel
from fatpack.formats.device.descriptor import Field
from fatpack.recompile.amdgpu.instruction import Instruction
from fatpack.recompile.amdgpu.kernel_checks import over_vgpr_budget
from fatpack.recompile.amdgpu.program import Function

LDS_MISALIGNED = "lds-misaligned-bug"
# An atomic operation is aligned by definition.
_WIDE = re.compile(r"ds_(read|write)(2|2st64)?_b(64|96|128)|flat_(load|store)_dwordx\d")


def wide_access(kernel: Function, callees: Iterable[Function], processor: Processor) -> Instruction | None:
    """One that the bug could reach."""
    if (
        LDS_MISALIGNED not in processor.errata
        or not kernel.kernel
        or not kernel.kernel.descriptor[Field.WGP_MODE]
    ):
        return None
    found = (each for function in (kernel, *callees) for each in set(function) if _WIDE.fullmatch(each.name))
    return min(found, key=lambda each: each.text, default=None)


def in_cu_mode(kernel: Kernel) -> Kernel:
    return replace(kernel, descriptor=kernel.descriptor.having(Field.WGP_MODE, 0))


def why_not_cu_mode(kernel: Kernel, access: Instruction, processor: Processor) -> str | None:
    problem = over_vgpr_budget(in_cu_mode(kernel), processor)
    return problem and f"`{access.text}` may be misaligned, which only CU mode allows, and there {problem}"
