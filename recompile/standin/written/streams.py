"""What a program is told about a stream."""

from __future__ import annotations

from fatpack.recompile.standin import hip
from fatpack.recompile.standin.builder import Body, Value


def flags(f: Body, stream: Value, out: Value) -> None:
    """HIP rejects the default stream, which has none."""
    f.require_pointers(out)
    f.write(out, 0)
    with f.if_then(f.is_set(stream)):
        hip.attempt(f, "hipStreamGetFlags", stream, out)
