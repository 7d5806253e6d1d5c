"""PTX's special registers."""

from __future__ import annotations

import re
from collections.abc import Callable

from fatpack.recompile.ptx.builder import Value, number
from fatpack.recompile.ptx.constants import WARP_SIZE
from fatpack.recompile.ptx.errors import MalformedError, UnsupportedError
from fatpack.recompile.ptx.frame import Frame, symbol_of
from fatpack.recompile.ptx.syntax import Variable

# Offsets among the hidden arguments of code object version 5.
_BLOCK_COUNTS, _GROUP_SIZES, _GRID_SYNC, _DYNAMIC_LDS_SIZE = 0, 12, 88, 120
_NANOSECONDS_PER_TICK = 10
_DYNAMIC = Variable(0, "dynamic", "shared", "b8", 1, 1, 0, 1, linkage="extern")
_GRID_WORKSPACE = '@"grid.workspace"'
_WITHOUT_TRANSLATION = re.compile(
    r"%(n?smid|nwarpid|gridid|pm\d|envreg|n?cluster|is_explicit_cluster|.*_smem_|current_graph_exec).*"
)


def _hidden(frame: Frame, type: str, offset: int, bits: int = 32) -> Value:
    builder = frame.builder
    frame.needs.inputs.add("implicitarg-ptr")
    pointer = builder.offset(builder.intrinsic("amdgcn.implicitarg.ptr", "ptr addrspace(4)"), offset)
    return builder.resize(builder.make(type, f"load {type}, {pointer}, !invariant.load !{{}}"), bits)


def _dynamic_shared_size(frame: Frame) -> Value:
    """LLVM has the runtime pass it only to a kernel that takes the address of such memory."""
    frame.needs.variables[_DYNAMIC] = None
    frame.builder.do(f'call void asm sideeffect "", "s"(ptr addrspace(3) {symbol_of(_DYNAMIC)})')
    return _hidden(frame, "i32", _DYNAMIC_LDS_SIZE)


def _grid_workspace(frame: Frame, register: str) -> Value:
    """Cooperative groups count the blocks that wait for the whole grid at the address in %envreg1 and 2.

    It is null unless the launch is cooperative. HIP runs such launches one at a time, so they can share it.
    """
    builder = frame.builder
    frame.needs.services.add("multigrid-sync-arg")
    frame.needs.helpers[f"{_GRID_WORKSPACE} = internal addrspace(1) global i64 0, align 8"] = None
    address = builder.cast("ptrtoint", Value("ptr addrspace(1)", _GRID_WORKSPACE), "i64")
    is_cooperative = builder.compare("ne", _hidden(frame, "i64", _GRID_SYNC, 64), 0)
    return builder.split(builder.select(is_cooperative, address, 0), 2)[register == "1"]


def _identity(frame: Frame, kind: str, axis: str) -> Value:
    frame.needs.inputs.add(f"{kind}-id-{axis}")
    return frame.builder.intrinsic(f"amdgcn.{kind}.id.{axis}", "i32")


def lane(frame: Frame) -> Value:
    frame.need_warps()
    return frame.builder.intrinsic("amdgcn.mbcnt.lo", "i32", number("i32", -1), number("i32", 0))


def _warp(frame: Frame) -> Value:
    frame.need_warps()
    builder, thread = frame.builder, _identity(frame, "workitem", "z")
    for axis in "yx":
        scaled = builder.binary("mul", thread, special_register(frame, f"%ntid.{axis}"))
        thread = builder.binary("add", scaled, _identity(frame, "workitem", axis))
    return builder.binary("udiv", thread, WARP_SIZE)


def _lane_mask(frame: Frame, relation: str) -> Value:
    builder = frame.builder
    own = builder.binary("shl", 2 if relation in ("le", "gt") else 1, lane(frame))
    if relation == "eq":
        return own
    return builder.binary("sub", own, 1) if relation in ("lt", "le") else builder.binary("sub", 0, own)


def _nanoseconds(frame: Frame) -> Value:
    return frame.builder.binary(
        "mul", frame.builder.intrinsic("readsteadycounter", "i64"), _NANOSECONDS_PER_TICK
    )


def _time(frame: Frame, part: str) -> Value:
    """Some AMD GPUs count cycles in only 20 bits, so the clocks count nanoseconds too."""
    now = _nanoseconds(frame)
    return frame.builder.split(now, 2)[part == "_hi"] if part else now


_REGISTERS: dict[str, Callable[[Frame, str], Value]] = {
    r"%tid\.([xyz])": lambda frame, axis: _identity(frame, "workitem", axis),
    r"%ctaid\.([xyz])": lambda frame, axis: _identity(frame, "workgroup", axis),
    r"%ntid\.([xyz])": lambda frame, axis: _hidden(frame, "i16", _GROUP_SIZES + 2 * "xyz".index(axis)),
    r"%nctaid\.([xyz])": lambda frame, axis: _hidden(frame, "i32", _BLOCK_COUNTS + 4 * "xyz".index(axis)),
    r"%dynamic_smem_size()": lambda frame, _: _dynamic_shared_size(frame),
    r"%envreg([12])": _grid_workspace,
    r"%laneid()": lambda frame, _: lane(frame),
    r"%warpid()": lambda frame, _: _warp(frame),
    r"%lanemask_(eq|le|lt|ge|gt)": _lane_mask,
    r"%(?:globaltimer|clock64|clock)(|_lo|_hi)": _time,
}


def special_register(frame: Frame, name: str) -> Value:
    for pattern, read in _REGISTERS.items():
        if match := re.fullmatch(pattern, name):
            return read(frame, match[1])
    if _WITHOUT_TRANSLATION.fullmatch(name):
        raise UnsupportedError(f"{name} has no counterpart")
    raise MalformedError(f"{name} is not declared")
