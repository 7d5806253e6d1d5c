"""Host memory, copies of variables, and what a pointer points at."""

from __future__ import annotations

from fatpack.recompile.standin import hip
from fatpack.recompile.standin.builder import INT, Body, Value, hip_number, number
from fatpack.recompile.standin.table import table
from fatpack.recompile.standin.written import registration


def allocate_on_host(f: Body, out: Value, size: Value, flags: Value = 0) -> None:
    """CUDA maps all of it, and HIP keeps it coherent only if it is asked to map it."""
    hip.attempt(f, "hipHostMalloc", out, size, f.or_(f.value(flags), INT(hip_number("cudaHostAllocMapped"))))


def copy_to_variable(
    f: Body, variable: Value, source: Value, size: Value, offset: Value, *how: Value
) -> None:
    place = registration.place_in(f, variable, size, offset)
    _copy(f, "cudaMemcpyHostToDevice", place, source, size, *how)


def copy_from_variable(f: Body, out: Value, variable: Value, size: Value, offset: Value, *how: Value) -> None:
    place = registration.place_in(f, variable, size, offset)
    _copy(f, "cudaMemcpyDeviceToHost", out, place, size, *how)


def _copy(f: Body, usual: str, out: Value, source: Value, size: Value, kind: Value, *stream: Value) -> None:
    """HIP 6's own functions for variables reject cudaMemcpyDefault."""
    is_possible = f.is_one_of(kind, usual, "cudaMemcpyDeviceToDevice", "cudaMemcpyDefault")
    f.require(is_possible, "cudaErrorInvalidMemcpyDirection")
    name = "hipMemcpyAsync" if stream else "hipMemcpy" + "_spt" * f.is_per_thread
    hip.attempt(f, name, out, source, size, kind, *stream)


def pointer_attributes(f: Body, out: Value, pointer: Value) -> None:
    ours, theirs = table().records["cudaPointerAttributes"], table().records["hipPointerAttribute_t"]
    f.require_pointers(out)
    answer = f.local(theirs.size)
    # HIP 6 rejects null. It is as unregistered as this stack.
    hip.attempt(f, "hipPointerGetAttributes", answer, f.select(f.is_set(pointer), pointer, f.local(1)))
    f.require(f.is_one_of(f.get(answer, theirs["type"]), *table().members("cudaMemoryType")))
    for name, field in ours.fields.items():
        f.put(out, field, f.get(answer, theirs[name]))
    with f.if_then(f.is_set(f.get(answer, theirs["isManaged"]))):
        f.put(out, ours["type"], number("cudaMemoryTypeManaged"))
