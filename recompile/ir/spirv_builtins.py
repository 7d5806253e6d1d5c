"""Definitions for the calls that stand for SPIR-V's own operations. One that is not here stays undefined.

Scopes and orderings are rounded up, which costs time and never changes a result.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

_DECLARATION = re.compile(
    r"^declare (?P<result>[^@\n]+) @(?P<symbol>_Z(\d+)(__spirv_\w+))\((?P<types>.*)\)[^)\n]*$", re.M
)
_UPDATES = {
    "AtomicExchange": "xchg", "AtomicIAdd": "add", "AtomicISub": "sub", "AtomicAnd": "and", "AtomicOr": "or",
    "AtomicXor": "xor", "AtomicSMin": "min", "AtomicSMax": "max", "AtomicUMin": "umin", "AtomicUMax": "umax",
    "AtomicFAddEXT": "fadd", "AtomicFMinEXT": "fmin", "AtomicFMaxEXT": "fmax",
}  # fmt: skip
# The exact operations, as (intrinsic, further arguments). OpenCL's others allow different errors than HIP's.
_INTRINSICS = {
    **{f"ocl_{name}": (name, "") for name in ("fma", "fabs", "sqrt", "copysign")},
    **{f"ocl_{name}": (name, "") for name in ("floor", "ceil", "trunc", "rint", "round")},
    **{f"ocl_{sign}_{name}": (sign + name, "") for sign in "su" for name in ("min", "max")},
    **{f"ocl_f{name}": (f"{name}num", "") for name in ("min", "max")},
    "ocl_s_abs": ("abs", ", i1 false"), "ocl_clz": ("ctlz", ", i1 false"), "ocl_ctz": ("cttz", ", i1 false"),
    "ocl_popcount": ("ctpop", ""), "BitCount": ("ctpop", ""), "BitReverse": ("bitreverse", ""),
}  # fmt: skip
_ORDERING_BITS, _WORKGROUP_SCOPE = 0x1E, 2
_SIZES = {"i8": 1, "i16": 2, "half": 2, "i32": 4, "float": 4, "i64": 8, "double": 8}


def with_builtins(text: str) -> str:
    return _DECLARATION.sub(_definition, text)


def _definition(declaration: re.Match[str]) -> str:
    name = declaration[4][: int(declaration[3])].removeprefix("__spirv_")
    result, types = declaration["result"], declaration["types"].split(", ")
    arguments = [f"{kind} %a{number}" for number, kind in enumerate(types)]
    body = _body(name, result, arguments)
    if body is None:
        return declaration[0]
    head = f"define internal {result} @{declaration['symbol']}({', '.join(arguments)}) alwaysinline"
    return f"{head} {{\n{body}\n}}"


def _body(name: str, result: str, arguments: Sequence[str]) -> str | None:
    if name in _INTRINSICS and all(each.startswith(f"{result} %") for each in arguments):
        intrinsic, more = _INTRINSICS[name]
        return f"%r = call {result} @llvm.{intrinsic}({', '.join(arguments)}{more})\nret {result} %r"
    if name == "MemoryBarrier":
        near, far = (f"fence {scope} seq_cst\nret void" for scope in ('syncscope("workgroup")', ""))
        return _choice(f"%c = icmp uge i32 %a0, {_WORKGROUP_SCOPE}", near, far)
    if name.startswith("Atomic"):
        relaxed, ordered = (_atomic(name, result, arguments, order) for order in ("monotonic", "seq_cst"))
        test = f"%o = and i32 %a2, {_ORDERING_BITS}\n%c = icmp eq i32 %o, 0"
        return relaxed and ordered and _choice(test, relaxed, ordered)
    return None


def _atomic(name: str, result: str, arguments: Sequence[str], order: str) -> str | None:
    """The arguments are a pointer, a scope, the ordering, and then values."""
    pointer, value = arguments[0], arguments[-1]
    size = _SIZES.get(value.split()[0] if name == "AtomicStore" else result)
    if size is None:
        return None
    if name == "AtomicStore":
        return f"store atomic {value}, {pointer} {order}, align {size}\nret void"
    if name == "AtomicLoad":
        operation = f"load atomic {result}, {pointer} {order}, align {size}"
    elif name == "AtomicCompareExchange":
        exchange = f"%{order}.pair = cmpxchg {pointer}, {value}, {arguments[-2]} seq_cst seq_cst"
        return f"{exchange}\n%{order} = extractvalue {{{result}, i1}} %{order}.pair, 0\nret {result} %{order}"
    elif name in _UPDATES:
        operation = f"atomicrmw {_UPDATES[name]} {pointer}, {value} {order}"
    else:
        return None
    return f"%{order} = {operation}\nret {result} %{order}"


def _choice(test: str, then: str, otherwise: str) -> str:
    """The test is of a constant, and folds once the body is inlined."""
    return f"{test}\nbr i1 %c, label %then, label %otherwise\nthen:\n{then}\notherwise:\n{otherwise}"
