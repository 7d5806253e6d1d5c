"""cuBLAS' handle: hipBLAS' own, and a setting that hipBLAS is not told."""

from __future__ import annotations

from fatpack.recompile.standin import hip
from fatpack.recompile.standin.builder import INT, PTR, SIZE, VOID, Body, Value, fields, number
from fatpack.recompile.standin.table import table

_HIP_HANDLE, _MATH_MODE = _HANDLE = fields(8, 4)
_WORKSPACE_ALIGNMENT = 256


def require_handle(f: Body, handle: Value) -> None:
    f.require(f.is_set(handle), "CUBLAS_STATUS_NOT_INITIALIZED")


def hip_handle(f: Body, handle: Value) -> Value:
    require_handle(f, handle)
    return f.get(handle, _HIP_HANDLE, PTR)


def new_hip_handle(f: Body) -> Value:
    made = f.local(8)
    hip.attempt(f, "hipblasCreate", made)
    return f.read(made, PTR)


def create(f: Body, out: Value) -> None:
    f.require_pointers(out)
    f.write(out, f.value(0, PTR))  # Some callers ignore the status, and must fail at their next call.
    made = new_hip_handle(f)
    f.write(out, handle := f.allocated(8 * len(_HANDLE)))
    f.put(handle, _HIP_HANDLE, made)


def destroy(f: Body, handle: Value) -> None:
    hip.attempt(f, "hipblasDestroy", hip_handle(f, handle))
    f.c("free", VOID, handle)


def math_mode(f: Body, handle: Value, out: Value) -> None:
    require_handle(f, handle)
    f.require_pointers(out)
    f.write(out, f.get(handle, _MATH_MODE))


def set_math_mode(f: Body, handle: Value, mode: Value) -> None:
    """A mode allows less precision than the call's compute type, or forbids it. hipBLAS uses none."""
    require_handle(f, handle)
    plain = f.and_(mode, INT(~number("CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION")))
    f.require_known(f.is_one_of(plain, *table().members("math_modes")), mode)
    f.put(handle, _MATH_MODE, mode)


def offer_workspace(f: Body, _: Value, workspace: Value, size: Value) -> None:
    """The library is free to leave it unused, and hipBLAS has its own."""
    f.require(f.is_unset(f.urem(f.ptrtoint(workspace, SIZE), SIZE(_WORKSPACE_ALIGNMENT))))
