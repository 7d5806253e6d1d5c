"""A thread's last error, which stays until it is taken. HIP 6 forgets its own at the next success."""

from __future__ import annotations

from fatpack.recompile.standin import hip, loading
from fatpack.recompile.standin.builder import INT, NULL, PTR, Body, Value, number
from fatpack.recompile.standin.table import table

KEY = "last error"
_UNKNOWN = "unrecognized error code"


def record(f: Body, status: Value) -> None:
    """That work is not yet done is an answer, and no error."""
    is_error = f.and_(f.is_set(status), f.test(status, "!=", number("cudaErrorNotReady")))
    with f.if_then(is_error, likely=False):
        f.set_of_thread(KEY, f.inttoptr(status, PTR))


def last(f: Body) -> Value:
    return f.ptrtoint(f.of_thread(KEY), INT)


def take_last(f: Body) -> Value:
    status = last(f)
    f.set_of_thread(KEY, NULL)
    return status


def name(f: Body, status: Value) -> Value:
    known = table().members(f.unit.library.statuses)
    return f.chosen(status, {it.number: name for name, it in known.items()}, _UNKNOWN)


def description(f: Body, status: Value) -> Value:
    """In HIP's words."""
    f.give_if(f.not_(_is_known(f, status)), _UNKNOWN)
    with f.if_then(f.not_(loading.has_hip(f))):
        f.give_if(f.test(status, "==", number("cudaErrorInsufficientDriver")), loading.NO_HIP)
        f.give(name(f, status))
    return hip.call(f, "hipGetErrorString", hip.counterpart("cudaError", f, status), gives=PTR)


def description_for_driver(f: Body, status: Value, out: Value) -> None:
    f.require_pointers(out)
    f.write(out, NULL)
    f.require(_is_known(f, status))
    f.write(out, f.shared(description, PTR, status))


def _is_known(f: Body, status: Value) -> Value:
    return f.is_one_of(status, *table().members("cudaError"))
