"""Whether a kernel's shared memory fits. HIP leaves the static part out of its checks."""

from __future__ import annotations

from fatpack.recompile.standin import hashing, hip
from fatpack.recompile.standin.builder import INT, SIZE, VOID, Body, Value, number
from fatpack.recompile.standin.table import table

_MOST = 64 << 10  # For a block, on every GPU whose waves can be warps.
# Asking HIP would add a fifth to a launch. So a word remembers a stub's address, above its static size.
_SIZE_BITS = 17


def most_dynamic(f: Body, stub: Value) -> Value:
    slot, key = hashing.slot(f, "static sizes", stub), f.shl(f.ptrtoint(stub, SIZE), SIZE(_SIZE_BITS))
    size = f.local(8)
    f.write(size, f.xor(hashing.read(f, slot), key))
    with f.if_then(f.test(f.read(size, SIZE), ">", _MOST), likely=False):
        f.write(size, f.get(hip_attributes(f, stub), table().records["hipFuncAttributes"]["sharedSizeBytes"]))
        f.atomic_rmw("xchg", slot, f.or_(key, f.read(size, SIZE)), "monotonic")
    return f.sub(SIZE(_MOST), f.read(size, SIZE))


def hip_attributes(f: Body, stub: Value) -> Value:
    answer = f.local(table().records["hipFuncAttributes"].size)
    hip.attempt(f, "hipFuncGetAttributes", answer, stub)
    return answer


def _was_denied(f: Body) -> Value:
    return f.unit.common("shared memory was denied", INT)


def check_request(f: Body, stub: Value, dynamic: Value) -> None:
    with f.if_then(f.test(dynamic, ">", most_dynamic(f, stub))):
        f.write(_was_denied(f), 1)
        f.give(number("cudaErrorInvalidValue"))


def check_launch(f: Body, stub: Value, dynamic: Value) -> None:
    """NVIDIA's newer GPUs have more, and some libraries count on it so firmly that they check no status."""
    with f.if_then(f.is_set(dynamic)):
        most = most_dynamic(f, stub)
        with f.if_then(f.test(dynamic, ">", most), likely=False):
            needed = f.add(dynamic, f.sub(SIZE(_MOST), most))
            f.say(
                f"a kernel needs %zu bytes of shared memory and an AMD GPU has {_MOST}, so it was not run",
                needed,
            )
            with f.if_then(f.is_set(f.read(_was_denied(f), INT))):
                f.say("the program ignored an earlier error about that, so it is ended here")
                f.say("it may ask for less if it is ported again with an older --capability, such as 7.0")
                f.c("abort", VOID)
            f.give(number("cudaErrorInvalidValue"))
