"""Remove what times gfx11's pipelines. The destination's own hints and waits are added later."""

from __future__ import annotations

from fatpack.recompile.amdgpu.context import Context
from fatpack.recompile.amdgpu.program import Function

_HINTS = {"s_delay_alu", "s_waitcnt_depctr", "s_set_inst_prefetch_distance"}


def drop_timing_hints(function: Function, context: Context) -> None:
    function.substitute(lambda each: () if each.name in _HINTS else None)
