"""The start and the end of a process. The loader does not know that a ported file depends on HIP."""

from __future__ import annotations

from llvmlite import ir

from fatpack.recompile.standin import hip, loading
from fatpack.recompile.standin.builder import INT, NULL, PTR, SIZE, VOID, Body, Value
from fatpack.recompile.standin.written import errors

_GETTID = 186  # The system call, which glibc before 2.30 has no function for.


def start(f: Body) -> None:
    """What is loaded before the program's own objects are made is destroyed after them, and so is HIP."""
    errors.prepare(f)
    is_another_owners = f.is_set(loading.loaded_hip(f))
    loading.has_hip(f)
    is_main_thread = f.test(
        f.trunc(f.c("syscall", SIZE, SIZE(_GETTID), fixed=1), INT), "==", f.c("getpid", INT)
    )
    with f.if_then(f.and_(is_another_owners, is_main_thread)):
        notice = f.unit.define(
            "notice_exit", ir.FunctionType(VOID, [PTR]), lambda g, _: g.write(_is_ending(g), 1)
        )
        f.c(
            "__cxa_thread_atexit_impl", INT, f.pointer_to(notice), NULL, _is_ending(f)
        )  # The first thing in exit().


def hip_may_be_gone(f: Body) -> Value:
    """At exit, a HIP that came with the program may be destroyed before the ported libraries that did."""
    return f.is_set(f.read(_is_ending(f), INT))


def note_launch(f: Body) -> None:
    with f.if_then(f.is_unset(f.read(_has_launched(f), INT)), likely=False):
        f.write(_has_launched(f), 1)


def wait_for_kernels(f: Body) -> None:
    """Before their code is unloaded. HIP waits only the first time, and would start up if it had not."""
    with f.if_then(f.is_set(f.read(_has_launched(f), INT))):
        hip.call(f, "hipDeviceSynchronize")


def _has_launched(f: Body) -> Value:
    return f.unit.variable("has launched", INT)


def _is_ending(f: Body) -> Value:
    return f.unit.variable("HIP may be gone", INT)
