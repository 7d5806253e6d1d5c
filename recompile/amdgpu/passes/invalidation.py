"""Invalidate caches from the outside in, as LLVM 22's memory model requires."""

from __future__ import annotations

from fatpack.recompile.amdgpu.isa.code import Code, Opcodes
from fatpack.recompile.amdgpu.passes.translation import Context
from fatpack.recompile.amdgpu.program import Function

OUTER_INVALIDATION = Opcodes(r"buffer_gl1_inv")


def order_cache_invalidations(function: Function, context: Context) -> None:
    """Older compilers invalidate L0 first, which lets it refill with stale data from L1."""
    for block, index in function.places(OUTER_INVALIDATION):
        code = block.code
        is_followed = any(each.name == "buffer_gl0_inv" for each in code[index + 1 : index + 2])
        if index and code[index - 1].name == "buffer_gl0_inv" and not is_followed:
            block.code = Code((*code[: index - 1], code[index], code[index - 1], *code[index + 1 :]))
