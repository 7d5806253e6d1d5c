"""Host memory, and what a pointer points at."""

from __future__ import annotations

from fatpack.recompile.standin import hip
from fatpack.recompile.standin.builder import INT, Body, Value, hip_number, number
from fatpack.recompile.standin.table import table


def allocate_on_host(f: Body, out: Value, size: Value, flags: Value = 0) -> None:
    """CUDA maps all of it, and HIP keeps it coherent only if it is asked to map it."""
    hip.attempt(f, "hipHostMalloc", out, size, f.or_(f.value(flags), INT(hip_number("cudaHostAllocMapped"))))


def pointer_attributes(f: Body, out: Value, pointer: Value) -> None:
    ours, theirs = table().records["cudaPointerAttributes"], table().records["hipPointerAttribute_t"]
    f.require_pointers(out)
    answer = f.local(theirs.size)
    hip.attempt(f, "hipPointerGetAttributes", answer, pointer)
    f.require(f.is_one_of(f.get(answer, theirs["type"]), *table().members("cudaMemoryType")))
    for name, field in ours.fields.items():
        f.put(out, field, f.get(answer, theirs[name]))
    with f.if_then(f.is_set(f.get(answer, theirs["isManaged"]))):
        f.put(out, ours["type"], number("cudaMemoryTypeManaged"))
