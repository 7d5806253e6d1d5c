"""Barriers. One that all of a block's threads must reach needs no number, and the GPU has only that kind."""

from __future__ import annotations

from fatpack.recompile.ptx.builder import Builder, Value
from fatpack.recompile.ptx.errors import UnsupportedError
from fatpack.recompile.ptx.frame import symbol_of
from fatpack.recompile.ptx.site import Site
from fatpack.recompile.ptx.syntax import Variable
from fatpack.recompile.ptx.types import PRED

_COUNTER = Variable(0, "bar.red", "shared", "u32", 4, 1, None, 4)


def _synchronise(builder: Builder, scope: str = "workgroup", barrier: str = "amdgcn.s.barrier") -> None:
    builder.do(f'fence syncscope("{scope}") release')
    builder.intrinsic(barrier, "void")
    builder.do(f'fence syncscope("{scope}") acquire')


def synchronise_warp(site: Site) -> None:
    """It takes no instruction, but keeps LLVM from moving one lane's accesses past another's."""
    site.frame.need_warps()
    _synchronise(site.builder, "wavefront", "amdgcn.wave.barrier")


def _barrier(site: Site) -> None:
    site.take("cta")
    site.take("aligned")
    is_for_warp, kind = site.take("warp"), site.need("sync", "red")
    count = 1 if kind == "sync" else 3
    if len(site.operands(count, optional=not is_for_warp)) > count:
        raise UnsupportedError("a barrier for only some of a block's threads has no translation")
    if is_for_warp:
        synchronise_warp(site)
    elif kind == "sync":
        _synchronise(site.builder)
    else:
        _reduce(site)


def _reduce(site: Site) -> None:
    builder, operation, (result, _, vote) = site.builder, site.need("popc", "and", "or"), site.operands(3)
    site.frame.needs.variables[_COUNTER] = None
    counter, counts = Value("ptr addrspace(3)", symbol_of(_COUNTER)), site.read(vote, PRED)
    builder.do(f'store atomic i32 0, {counter} syncscope("workgroup") monotonic, align 4')
    _synchronise(builder)
    with builder.only_if(builder.invert(counts) if operation == "and" else counts):
        builder.make("i32", f'atomicrmw add {counter}, i32 1 syncscope("workgroup") monotonic')
    _synchronise(builder)
    total = builder.make("i32", f"load i32, {counter}")
    _synchronise(builder)
    site.write(
        result,
        total if operation == "popc" else builder.compare("eq" if operation == "and" else "ne", total, 0),
    )


LOWERINGS = {"bar": _barrier, "barrier": _barrier}
