"""What stands between <<< and >>>, which a thread keeps while it works out the kernel's arguments.

HIP has functions for this. Doing without them wins back what the stand-in adds to a launch.
"""

from __future__ import annotations

from fatpack.recompile.standin.builder import SIZE, Body, Value, fields

KEY = "configurations"
_GRID, _GRID_Z, _BLOCK, _BLOCK_Z, _SHARED, _STREAM = _FRAME = fields(8, 4, 8, 4, 8, 8)
_FRAME_SIZE = 8 * len(_FRAME)
_MOST_FRAMES = 64  # An argument may launch a kernel too. The first frame holds only their number.


def push(f: Body, *values: Value) -> None:
    with f.if_then(f.is_unset(f.of_thread(KEY)), likely=False):
        f.set_of_thread(KEY, f.allocated(_FRAME_SIZE * (_MOST_FRAMES + 1)))
    stack = f.of_thread(KEY)
    depth = f.add(f.read(stack, SIZE), SIZE(1))
    f.require(f.test(depth, "<=", _MOST_FRAMES), "cudaErrorLaunchOutOfResources")
    f.write(stack, depth)
    frame = f.at(stack, f.mul(depth, SIZE(_FRAME_SIZE)))
    for field, value in zip(_FRAME, values, strict=True):
        f.put(frame, field, value)


def pop(f: Body, grid: Value, block: Value, shared: Value, stream: Value) -> None:
    stack = f.of_thread(KEY)
    f.require(f.is_set(stack), "cudaErrorMissingConfiguration")
    depth = f.read(stack, SIZE)
    f.require(f.is_set(depth), "cudaErrorMissingConfiguration")
    f.write(stack, f.sub(depth, SIZE(1)))
    frame = f.at(stack, f.mul(depth, SIZE(_FRAME_SIZE)))
    places = (grid, f.at(grid, _GRID.size), block, f.at(block, _BLOCK.size), shared, stream)
    for place, field in zip(places, _FRAME, strict=True):
        f.write(place, f.get(frame, field))
