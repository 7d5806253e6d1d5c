"""AMD does not say how a matrix product of floats is rounded, so two generations may differ in it."""

from __future__ import annotations

from fatpack.core.model import Problem
from fatpack.recompile.amdgpu.context import Context
from fatpack.recompile.amdgpu.program import Function

_ROUNDING = Problem(
    "matrix-rounding",
    "some kernels multiply float matrices (WMMA or MFMA); AMD does not specify how those sums round, "
    "so their last bits may differ between GPUs",
)


def warn_of_rounding(function: Function, context: Context) -> None:
    if any(each.name.startswith(("v_wmma_f", "v_wmma_bf", "v_mfma_f")) for each in set(function)):
        function.warnings.append(_ROUNDING)
