"""Invalidate caches from the outside in, as LLVM 22's memory model requires."""

from __future__ import annotations

from fatpack.recompile.amdgpu.passes.context import Context
from fatpack.recompile.amdgpu.program import Function


def order_cache_invalidations(function: Function, context: Context) -> None:
    """Older compilers invalidate L0 first, which lets it refill with stale data from L1."""
    outer = {each for each in set(function) if each.name == "buffer_gl1_inv"}
    for block in function.blocks if outer else ():
        code = block.instructions
        for index in range(1, len(code)):
            is_followed = any(each.name == "buffer_gl0_inv" for each in code[index + 1 : index + 2])
            if code[index] in outer and code[index - 1].name == "buffer_gl0_inv" and not is_followed:
                code[index - 1], code[index] = code[index], code[index - 1]
