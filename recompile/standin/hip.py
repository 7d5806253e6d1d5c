"""Calls to HIP and hipBLAS, and the conversion of what goes to them and comes back."""

from __future__ import annotations

from llvmlite import ir

from fatpack.recompile.standin import loading
from fatpack.recompile.standin.builder import INT, NULL, PTR, SIZE, Body, Type, Value, hip_number, number
from fatpack.recompile.standin.table import table


def call(f: Body, names: str | tuple[str, ...], *arguments: Value, gives: Type = INT) -> Value:
    """Unless it `gives` a status, the caller must know that HIP is there."""
    names = (names,) if isinstance(names, str) else names
    values = [f.value(each) for each in arguments]
    f.unit.hip_calls.append((names, ir.FunctionType(gives, [each.type for each in values])))
    return loading.call(f, loading.address_of(f, names), gives, values)


def attempt(f: Body, names: str | tuple[str, ...], *arguments: Value) -> None:
    """If the call fails, so does the function, with CUDA's number for the reason."""
    status = call(f, names, *arguments)
    is_blas = "".join(names).startswith("hipblas")
    with f.if_then(f.is_set(status), likely=False):
        f.give(f.shared(_translated if is_blas else _from_hip, INT, status))


def _from_hip(f: Body, status: Value) -> Value:
    call(f, "hipGetLastError")  # Or another user of this HIP, such as rocBLAS, would take it for its own.
    is_runtime = f.unit.library.statuses == "cudaError"
    return _translated(f, status) if is_runtime else number("CUBLAS_STATUS_EXECUTION_FAILED")


def _translated(f: Body, status: Value) -> Value:
    known = table().members(f.unit.library.statuses).values()
    return f.chosen(status, {it.hip_number: it.number for it in known}, number(f.unit.library.unknown))


def variant(f: Body, name: str, *stream: Value) -> str:
    """Of a function that copies or fills: the one for a stream, or else for the caller's default stream."""
    return name + ("Async" if stream else "_spt" * f.is_per_thread)


def enum(name: str, f: Body, given: Value) -> Value:
    f.require_known(f.is_one_of(given, *table().members(name)), given)
    return counterpart(name, f, given)


def counterpart(name: str, f: Body, member: Value) -> Value:
    return f.chosen(member, {it.number: it.hip_number for it in table().members(name).values()}, 0)


def flags(name: str, f: Body, given: Value) -> Value:
    """Those that HIP is told have the same bits there."""
    members = table().members(name).values()
    f.require_known(f.is_unset(f.and_(given, given.type(~sum(it.number for it in members)))), given)
    return f.and_(given, given.type(sum(it.hip_number for it in members)))


def stream(f: Body, given: Value) -> Value:
    """Only HIP 6.2 and later have a name for the stream that all threads share, other than null."""
    default = hip_number("cudaStreamPerThread") if f.is_per_thread else NULL
    return f.chosen(given, {0: default, number("cudaStreamLegacy"): NULL}, given, PTR)


def device_at(f: Body, location: Value) -> Value:
    """HIP 6 does not tell the host's nodes apart. It rejects an invalid device wherever one matters."""
    kind, index = f.trunc(location, INT), f.trunc(f.lshr(location, SIZE(32)), INT)
    hosts = range(number("cudaMemLocationTypeHost"), number("cudaMemLocationTypeHostNumaCurrent") + 1)
    devices = {number("cudaMemLocationTypeDevice"): index} | dict.fromkeys(
        hosts, hip_number("cudaCpuDeviceId")
    )
    return f.chosen(kind, devices, hip_number("cudaInvalidDeviceId"))
