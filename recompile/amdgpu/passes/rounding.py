"""AMD does not say how a dot or matrix product of floats is rounded, so two GPUs may differ in it."""

from __future__ import annotations

import re

from fatpack.core.model import Problem
from fatpack.recompile.amdgpu.passes.context import Context
from fatpack.recompile.amdgpu.program import Function
from fatpack.recompile.amdgpu.rules.dots import FLOAT_DOT

_ROUNDING = Problem(
    "matrix-rounding",
    "some kernels multiply float matrices (WMMA or MFMA); AMD does not specify how those sums round, "
    "so their last bits may differ between GPUs",
)
_EXPANDED = Problem(
    "dot-rounding",
    "the GPU has no float dot products, so some kernels use two multiply-adds, as a native build would; "
    "their last bits and their denormals may differ",
)


def warn_of_expanded_dots(function: Function, context: Context) -> None:
    if "dot" in context.processor.lacks and any(re.fullmatch(FLOAT_DOT, each.name) for each in set(function)):
        function.warnings.append(_EXPANDED)


def warn_of_rounding(function: Function, context: Context) -> None:
    if any(each.name.startswith(("v_wmma_f", "v_wmma_bf", "v_mfma_f")) for each in set(function)):
        function.warnings.append(_ROUNDING)
