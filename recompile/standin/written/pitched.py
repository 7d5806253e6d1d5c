"""Memory in rows and planes. A volume is dealt with plane by plane."""

from __future__ import annotations

from fatpack.recompile.standin import hip
from fatpack.recompile.standin.builder import PTR, SIZE, Body, Value
from fatpack.recompile.standin.table import table
from fatpack.recompile.standin.written import memory


def copy_plane(f: Body, *arguments: Value) -> None:
    out, source, stream = arguments[0], arguments[2], arguments[7:]
    hip.attempt(f, hip.variant(f, "hipMemcpy2D", *stream), *arguments)
    memory.finish_if_pageable(f, out, source, *stream)


def allocate(f: Body, out: Value, extent: Value) -> None:
    record, (width, height, depth) = table().records["cudaPitchedPtr"], _sizes(f, "cudaExtent", extent)
    f.require_pointers(out)
    f.require(f.test(f.or_(height, depth), "<", 1 << 32), "cudaErrorMemoryAllocation")
    f.clear(out, record.size)
    data, pitch = (f.at(out, record[name].offset) for name in ("ptr", "pitch"))
    hip.attempt(f, "hipMallocPitch", data, pitch, width, f.mul(height, depth))
    f.put(out, record["xsize"], width)
    f.put(out, record["ysize"], height)


def fill(f: Body, volume: Value, byte: Value, extent: Value, *stream: Value) -> None:
    width, height, depth = _sizes(f, "cudaExtent", extent)
    with f.each_below(depth) as z:
        plane = _plane(f, volume, SIZE(0), SIZE(0), z)
        hip.attempt(f, hip.variant(f, "hipMemset2D", *stream), *plane, byte, width, height, *stream)


def copy(f: Body, request: Value, *stream: Value) -> None:
    record = table().records["cudaMemcpy3DParms"]
    f.require_pointers(request)
    kind = hip.enum("cudaMemcpyKind", f, f.get(request, record["kind"]))
    width, height, depth = _sizes(f, "cudaExtent", f.at(request, record["extent"].offset))
    with f.each_below(depth) as index:
        planes: list[Value] = []
        for side in ("dst", "src"):
            f.require(f.is_unset(f.get(request, record[f"{side}Array"])), "cudaErrorNotSupported")
            x, y, z = _sizes(f, "cudaPos", f.at(request, record[f"{side}Pos"].offset))
            planes += _plane(f, f.at(request, record[f"{side}Ptr"].offset), x, y, f.add(z, index))
        copy_plane(f, *planes, width, height, kind, *stream)


def _sizes(f: Body, name: str, record: Value) -> list[Value]:
    return [f.get(record, field) for field in table().records[name].fields.values()]


def _plane(f: Body, volume: Value, x: Value, y: Value, z: Value) -> tuple[Value, Value]:
    """Where it starts, and its pitch."""
    record = table().records["cudaPitchedPtr"]
    pitch, row = f.get(volume, record["pitch"]), f.add(f.mul(z, f.get(volume, record["ysize"])), y)
    return f.at(f.get(volume, record["ptr"], PTR), f.add(f.mul(row, pitch), x)), pitch
