"""Host memory, copies, and what a pointer points at."""

from __future__ import annotations

from fatpack.recompile.standin import hip
from fatpack.recompile.standin.builder import INT, Body, Value, hip_number, number
from fatpack.recompile.standin.table import table
from fatpack.recompile.standin.written import registration


def allocate_on_host(f: Body, out: Value, size: Value, flags: Value = 0) -> None:
    """CUDA maps all of it, and HIP keeps it coherent only if it is asked to map it."""
    hip.attempt(f, "hipHostMalloc", out, size, f.or_(f.value(flags), INT(hip_number("cudaHostAllocMapped"))))


def copy(f: Body, out: Value, source: Value, size: Value, kind: Value, *stream: Value) -> None:
    hip.attempt(f, hip.variant(f, "hipMemcpy", *stream), out, source, size, kind, *stream)
    finish_if_pageable(f, out, source, *stream)


def finish_if_pageable(f: Body, out: Value, source: Value, stream: Value = None) -> None:
    """CUDA is done with such memory when a copy returns, and programs count on it. HIP 7 may not be."""
    if stream is None:
        return
    with f.if_then(f.or_(_is_pageable(f, out), _is_pageable(f, source))):
        capture = f.local(4)
        hip.attempt(f, "hipStreamIsCapturing", stream, capture)
        with f.if_then(f.test(f.read(capture, INT), "==", hip_number("cudaStreamCaptureStatusNone"))):
            hip.attempt(f, "hipStreamSynchronize", stream)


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
    copy(f, out, source, size, kind, *stream)


def _is_pageable(f: Body, pointer: Value) -> Value:
    kind = f.get(_ask(f, pointer), table().records["hipPointerAttribute_t"]["type"])
    return f.test(kind, "==", hip_number("cudaMemoryTypeUnregistered"))


def _ask(f: Body, pointer: Value) -> Value:
    """HIP 6 rejects null, which is as unregistered as this stack."""
    answer = f.local(table().records["hipPointerAttribute_t"].size)
    hip.attempt(f, "hipPointerGetAttributes", answer, f.select(f.is_set(pointer), pointer, f.local(1)))
    return answer


def pointer_attributes(f: Body, out: Value, pointer: Value) -> None:
    ours, theirs = table().records["cudaPointerAttributes"], table().records["hipPointerAttribute_t"]
    f.require_pointers(out)
    answer = _ask(f, pointer)
    f.require(f.is_one_of(f.get(answer, theirs["type"]), *table().members("cudaMemoryType")))
    for name, field in ours.fields.items():
        f.put(out, field, f.get(answer, theirs[name]))
    with f.if_then(f.is_set(f.get(answer, theirs["isManaged"]))):
        f.put(out, ours["type"], number("cudaMemoryTypeManaged"))
