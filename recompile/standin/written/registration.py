"""What host code calls as it is loaded, to make its kernels and variables known.

Its wrapper has been made HIP's. HIP gets it with the first kernel or variable, and so never an empty one.
Records are never freed, as another thread may be reading them.
"""

from __future__ import annotations

from fatpack.recompile.standin import hashing, hip, loading
from fatpack.recompile.standin.builder import INT, NULL, PTR, VOID, Body, Value, fields
from fatpack.recompile.standin.table import Field
from fatpack.recompile.standin.written import lifetime

_ARCHITECTURE_IN_WRAPPER = Field(16, 4)
_WRAPPER, _HIP_HANDLE, _ARCHITECTURE = _REGISTRATION = fields(8, 8, 4)
# Of a kernel or a variable. The host code knows each by an address of its own.
_, _OWNER, _ADDRESS, _NAME, _IS_VARIABLE, _SIZE = _SYMBOL = fields(8, 8, 8, 8, 4, 8)


def begin(f: Body, wrapper: Value) -> Value:
    lifetime.keep_loaded(f, wrapper)
    registration = f.allocated(8 * len(_REGISTRATION))
    f.put(registration, _WRAPPER, wrapper)
    f.put(registration, _ARCHITECTURE, f.get(wrapper, _ARCHITECTURE_IN_WRAPPER))
    return registration


def end(f: Body, registration: Value) -> None:
    """HIP needs no word that the list is whole."""


def withdraw(f: Body, registration: Value) -> None:
    f.give_if(lifetime.hip_may_be_gone(f))
    f.put(registration, _WRAPPER, NULL)
    _unload(f, registration)


def add_kernel(f: Body, registration: Value, stub: Value, _: Value, name: Value, *unused: Value) -> None:
    _add(f, registration, stub, name, 0, 0)


def add_variable(f: Body, registration: Value, shadow: Value, _: Value, name: Value, *rest: Value) -> None:
    _is_external, size, _is_constant, _is_global = rest
    _add(f, registration, shadow, name, 1, size)


def is_usable(f: Body, registration: Value) -> Value:
    return f.zext(loading.has_hip(f), INT)


def reset_device(f: Body) -> None:
    """HIP's reset leaves variables as they are. They start afresh when their code is loaded again."""
    hip.attempt(f, "hipDeviceSynchronize")
    with hashing.each(f, "symbols") as symbol:
        _unload(f, f.get(symbol, _OWNER, PTR))
    with hashing.each(f, "symbols") as symbol, f.if_then(_is_current(f, symbol)):
        f.shared(_tell_hip, VOID, symbol)
    hip.attempt(f, "hipDeviceReset")


def architecture_of(f: Body, stub: Value) -> Value:
    """Of a kernel's PTX. A stand-in for CUDA's other release may have registered the kernel."""
    symbol = f.shared(_symbol_at, PTR, stub)
    f.give_if(f.is_unset(symbol), f.unit.capability)
    return f.get(f.get(symbol, _OWNER, PTR), _ARCHITECTURE)


def variable_at(f: Body, address: Value) -> Value:
    """HIP knows it by its record, as it would abort if the other release's stand-in gave it the address."""
    symbol = f.shared(_symbol_at, PTR, address)
    f.require(f.is_set(symbol), "cudaErrorInvalidSymbol")
    return symbol


def place_in(f: Body, variable: Value, size: Value, offset: Value) -> Value:
    """Where these bytes of it are on the current GPU."""
    whole, start = f.get(variable, _SIZE), f.local(8)
    f.require(f.and_(f.test(offset, "<=", whole), f.test(size, "<=", f.sub(whole, offset))))
    hip.attempt(f, "hipGetSymbolAddress", start, variable)
    return f.at(f.read(start, PTR), offset)


def _symbol_at(f: Body, address: Value) -> None:
    with hashing.candidates(f, "symbols", address) as symbol:
        f.give_if(f.and_(f.test(f.get(symbol, _ADDRESS, PTR), "==", address), _is_current(f, symbol)), symbol)


def _is_current(f: Body, symbol: Value) -> Value:
    return f.is_set(f.get(f.get(symbol, _OWNER, PTR), _WRAPPER))


def _add(f: Body, owner: Value, address: Value, *others: Value) -> None:
    """Each file that uses an inline variable or a template registers its one address. The first counts."""
    f.give_if(f.not_(loading.has_hip(f)))  # The program learns of it from its next call.
    f.give_if(f.is_set(f.shared(_symbol_at, PTR, address)))
    symbol = f.allocated(8 * len(_SYMBOL))
    for field, value in zip(_SYMBOL[1:], (owner, address, *others), strict=True):
        f.put(symbol, field, value)
    f.shared(_tell_hip, VOID, symbol)
    hashing.add(f, "symbols", address, symbol)


def _tell_hip(f: Body, symbol: Value) -> None:
    owner, address, name = (f.get(symbol, field, PTR) for field in (_OWNER, _ADDRESS, _NAME))
    with f.if_then(f.is_unset(f.get(owner, _HIP_HANDLE))):
        f.put(
            owner, _HIP_HANDLE, hip.call(f, "__hipRegisterFatBinary", f.get(owner, _WRAPPER, PTR), gives=PTR)
        )
    handle = f.get(owner, _HIP_HANDLE, PTR)
    with f.if_then(f.is_unset(handle)):
        f.say("%s cannot be used, because its GPU code was not ported", name)
        f.give()
    with f.if_then(f.is_set(f.get(symbol, _IS_VARIABLE))):
        hip.call(f, "__hipRegisterVar", handle, symbol, name, name, 0, f.get(symbol, _SIZE), 0, 0, gives=VOID)
        f.give()
    hip.call(f, "__hipRegisterFunction", handle, address, name, name, -1, *[NULL] * 5, gives=VOID)


def _unload(f: Body, registration: Value) -> None:
    handle = f.get(registration, _HIP_HANDLE, PTR)
    with f.if_then(f.is_set(handle)):
        f.put(registration, _HIP_HANDLE, NULL)
        hip.call(f, "__hipUnregisterFatBinary", handle, gives=VOID)
