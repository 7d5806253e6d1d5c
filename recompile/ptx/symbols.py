"""How functions are named and called in the IR. Every argument and result travels as whole words."""

from __future__ import annotations

from collections.abc import Sequence

from fatpack.recompile.ptx.builder import Value
from fatpack.recompile.ptx.errors import UnsupportedError
from fatpack.recompile.ptx.frame import Frame
from fatpack.recompile.ptx.syntax import Function, unique_name


def function_symbol(function: Function, flushes: bool) -> str:
    """A called function is compiled once for each denormal mode that its callers have."""
    name = unique_name(function)
    return f'@"{name}"' if function.is_kernel else f'@"{name}.{"ftz" if flushes else "ieee"}"'


def direct_callee(frame: Frame, function: Function) -> Value:
    if function.is_kernel:
        raise UnsupportedError("a kernel's address serves only to launch it, which has no translation")
    if function.body is None:
        raise UnsupportedError(f"{function.name} is not defined in this module")
    frame.needs.callees[function] = None
    return Value("ptr", function_symbol(function, frame.setting.flushes))


def function_pointer(frame: Frame, function: Function) -> Value:
    """Any kernel may come to call it, so it has the one mode that suits all."""
    frame.need_denormals()
    return direct_callee(frame, function)


def words_type(size: int) -> str:
    return f"[{max(-(-size // 4), 1)} x i32]"


def result_type(frame: Frame, sizes: Sequence[int]) -> str:
    """Before PTX's own results, as before its arguments, come the lanes that were missed at meetings."""
    return f"{{{', '.join([frame.missed.type, *map(words_type, sizes)])}}}"
