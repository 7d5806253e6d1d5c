"""The start and the end of a process. The loader does not know that a ported file depends on HIP."""

from __future__ import annotations

from llvmlite import ir

from fatpack.recompile.standin import loading
from fatpack.recompile.standin.builder import INT, NULL, PTR, SIZE, VOID, Body, Value
from fatpack.recompile.standin.written import configurations, errors

_RTLD_LAZY, _RTLD_NOLOAD, _DL_INFO_SIZE = 1, 4, 32  # A Dl_info starts with the file's name.
_DESTRUCTOR = ir.FunctionType(VOID, [PTR])
_GETTID = 186  # The system call, which glibc before 2.30 has no function for.


def start(f: Body) -> None:
    """What is loaded before the program's own objects are made is destroyed after them, and so is HIP."""
    f.shared(_make_keys, VOID)
    is_another_owners = f.is_set(loading.loaded_hip(f))
    loading.has_hip(f)
    thread = f.trunc(f.c("syscall", SIZE, SIZE(_GETTID), fixed=1), INT)
    with f.if_then(f.and_(is_another_owners, f.test(thread, "==", f.c("getpid", INT)))):
        # The main thread's destructors are the first thing in exit().
        notice = f.unit.define("notice_exit", _DESTRUCTOR, lambda g, _: g.write(_is_ending(g), 1))
        f.c("__cxa_thread_atexit_impl", INT, f.pointer_to(notice), NULL, _is_ending(f))


def _make_keys(f: Body) -> None:
    """The loader starts one stand-in at a time, and the first does this for all."""
    is_done = f.unit.common("keys are made", INT)
    f.give_if(f.is_set(f.read(is_done, INT)))
    f.write(is_done, 1)
    release = f.unit.define("release", _DESTRUCTOR, lambda g, it: g.c("free", VOID, it))
    for key, destructor in ((errors.KEY, NULL), (configurations.KEY, f.pointer_to(release))):
        with f.if_then(f.is_set(f.c("pthread_key_create", INT, f.unit.common(key, INT), destructor))):
            f.say("this process has no room left for a value of each thread's own")
            f.c("abort", VOID)


def hip_may_be_gone(f: Body) -> Value:
    """At exit, a HIP that came with the program may be destroyed before the ported libraries that did."""
    return f.is_set(f.read(_is_ending(f), INT))


def keep_loaded(f: Body, address: Value) -> None:
    """The file that holds it. In dlclose, HIP 6 may wait for a thread that needs the loader's lock."""
    description = f.local(_DL_INFO_SIZE)
    with f.if_then(f.is_set(f.c("dladdr", INT, address, description))):
        f.c("dlopen", PTR, f.read(description, PTR), _RTLD_LAZY | _RTLD_NOLOAD)  # Never closed.
        f.c("dlerror", PTR)  # A program is not found that way, and need not be.


def _is_ending(f: Body) -> Value:
    return f.unit.variable("HIP may be gone", INT)
