"""Find hollow kernels: those that the source limits to other GPUs, so that this PTX lacks their work."""

from __future__ import annotations

from collections.abc import Iterable

from fatpack.core.model import Problem
from fatpack.recompile.ptx.syntax import Function, Instruction

HOLLOW = Problem("hollow", "some kernels are hollow: they do nothing, or only abort")
_ENDINGS = ("ret", "exit")
_ABORTING_CALLS = ("__assertfail", "no_device_code")  # The second is ggml's, where it is not inlined.
# What it takes to print a message.
_BEFORE_AN_ABORT = ("mov", "cvta", "add", "ld.param", "st.param", "st.local", "call")


def hollow_kernels(functions: Iterable[Function]) -> list[str]:
    """A kernel without parameters may be meant to be empty, as CUB's probe is."""
    return [it.name for it in functions if it.is_kernel and it.parameters and _is_hollow(it)]


def _is_hollow(kernel: Function) -> bool:
    """Whether it ends or aborts before it does or decides anything."""
    has_called = False
    for each in kernel.body.flattened() if kernel.body else ():
        if not isinstance(each, Instruction):
            continue
        opcode = each.mnemonic.partition(".")[0]
        if each.guard or not each.mnemonic.startswith((*_BEFORE_AN_ABORT, *_ENDINGS, "trap")):
            return False
        if opcode in _ENDINGS:
            break
        callee = each.callee if opcode == "call" else None
        if opcode == "trap" or (callee and any(name in callee for name in _ABORTING_CALLS)):
            return True
        if callee not in (None, "vprintf"):
            return False
        has_called |= callee is not None
    return kernel.body is not None and not has_called
