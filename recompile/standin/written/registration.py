"""What host code calls as it is loaded, to make its kernels and variables known.

Its wrapper has been made HIP's. HIP gets it with the first kernel or variable, and so never an empty one.
"""

from __future__ import annotations

from fatpack.recompile.standin import hip, lists, loading
from fatpack.recompile.standin.builder import CHAR, INT, NULL, PTR, VOID, Body, Value, fields
from fatpack.recompile.standin.table import Field

_ARCHITECTURE_IN_WRAPPER = Field(16, 4)
_WRAPPER, _HIP_HANDLE, _ARCHITECTURE = _REGISTRATION = fields(8, 8, 4)
_, _STUB, _OWNER = _KERNEL = fields(8, 8, 8)


def begin(f: Body, wrapper: Value) -> Value:
    registration = f.allocated(8 * len(_REGISTRATION))
    f.put(registration, _WRAPPER, wrapper)
    f.put(registration, _ARCHITECTURE, f.get(wrapper, _ARCHITECTURE_IN_WRAPPER))
    return registration


def end(f: Body, registration: Value) -> None:
    """HIP needs no word that the list is whole."""


def withdraw(f: Body, registration: Value) -> None:
    """The record stays, as another thread may be reading it."""
    handle = f.get(registration, _HIP_HANDLE, PTR)
    with f.if_then(f.is_set(handle)):
        f.put(registration, _HIP_HANDLE, NULL)
        hip.call(f, "__hipUnregisterFatBinary", handle, gives=VOID)


def add_kernel(f: Body, registration: Value, stub: Value, _: Value, name: Value, *rest: Value) -> None:
    hip.call(f, "__hipRegisterFunction", _hip_handle(f, registration), stub, name, name, *rest, gives=VOID)
    kernel = f.allocated(8 * len(_KERNEL))
    f.put(kernel, _STUB, stub)
    f.put(kernel, _OWNER, registration)
    lists.add(f, "kernels", kernel)


def add_variable(f: Body, registration: Value, shadow: Value, _: Value, name: Value, *rest: Value) -> None:
    hip.call(f, "__hipRegisterVar", _hip_handle(f, registration), shadow, name, name, *rest, gives=VOID)


def is_usable(f: Body, registration: Value) -> Value:
    return f.zext(loading.has_hip(f), CHAR)


def _hip_handle(f: Body, registration: Value) -> Value:
    """Without one the caller returns, and the program learns of it from its next call."""
    f.give_if(f.not_(loading.has_hip(f)))
    with f.if_then(f.is_unset(f.get(registration, _HIP_HANDLE))):
        wrapper = f.get(registration, _WRAPPER, PTR)
        f.put(registration, _HIP_HANDLE, hip.call(f, "__hipRegisterFatBinary", wrapper, gives=PTR))
    handle = f.get(registration, _HIP_HANDLE, PTR)
    with f.if_then(f.is_unset(handle)):
        f.say("a kernel or variable cannot be used, because its GPU code was not ported")
        f.give()
    return handle


def architecture_of(f: Body, stub: Value) -> Value:
    """Of a kernel's PTX. Several files may register one template's stub, and then HIP keeps the first."""
    found = f.local(4)
    f.write(found, f.unit.capability)
    with lists.each(f, "kernels") as kernel:
        owner = f.get(kernel, _OWNER, PTR)
        with f.if_then(
            f.and_(f.test(f.get(kernel, _STUB, PTR), "==", stub), f.is_set(f.get(owner, _HIP_HANDLE)))
        ):
            f.write(found, f.get(owner, _ARCHITECTURE))
    return f.read(found, INT)
