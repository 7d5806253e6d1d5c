"""Calls of a real hipBLASLt on the mock GPU, what numpy says that they give, and the files that they open."""

import ctypes
import itertools
import json
import os
import struct
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from tests.equipment import llama
from tests.equipment.hipblaslt import client
from tests.equipment.llama.programs import LIBRARIES, on_newer_hip
from tests.equipment.views.products import ALPHA, BETA, as_bytes, is_equal, small_matrix

FOLDER = LIBRARIES / "hipblaslt/library"
SIZES = (37, 21, 40)  # No tile divides them.
_SPLIT_SIZES = (64, 64, 1024)  # The tables for gfx11 split this product, so a helper kernel adds it up.
_NUMBERS = {"f32": client.F32, "f64": client.F64, "f16": 2, "i8": 3, "i32": client.I32, "bf16": 14}
# Of the inputs, of the result, and of the sums.
_TYPES = (
    *((name, result, "f32") for name in ("f16", "bf16") for result in (name, "f32")),
    *((name, name, name) for name in ("f32", "f64")),
    *(("i8", result, "i32") for result in ("i8", "i32")),
)
_LAYOUTS = ("NN", "NT", "TN", "TT")
_RELU = 2
_EPILOGUES = (client.PLAIN, client.WITH_BIAS, client.WITH_AUX | client.WITH_BIAS | _RELU)
_EVENT, _OPENED, _ROOM_FOR_EVENTS = struct.Struct("iIII"), 0x20, 1 << 22  # inotify's.


@dataclass(frozen=True)
class Call:
    function: str  # Of the client.
    inputs: list[bytes]
    options: dict
    expected: bytes
    kind: str = "f32"  # The result's type.

    def gives(self, result):
        if self.function == "softmax":
            return np.allclose(*(np.frombuffer(it, np.float32) for it in (result, self.expected)), rtol=1e-4)
        return is_equal(result, self.expected, self.kind)


@dataclass(frozen=True)
class Outcome:
    right: set[str]
    wrong: set[str]  # They reported success.
    opened: set[str]  # Of the kernel files.
    kernels: list[str] = field(compare=False)  # Which it takes for f64 varies from run to run.


def every_call():
    """By name: a product for each type, layout and epilogue, and one call for each other file of kernels."""
    generator, calls = np.random.default_rng(1), {}
    for types, layouts, epilogue in itertools.product(_TYPES, _LAYOUTS, _EPILOGUES):
        calls["-".join([*types[:2], layouts, str(epilogue)])] = _product(generator, types, layouts, epilogue)
    for inputs, layouts in itertools.product(("f16", "bf16"), _LAYOUTS):  # These have tables of their own.
        plain = _product(generator, (inputs, "f32", "f32"), layouts, client.PLAIN)
        alphas = as_bytes(np.full(SIZES[0], ALPHA), "f32")
        calls[f"{inputs}-{layouts}-alphas"] = replace(plain, inputs=[*plain.inputs, alphas])
    calls["f16-split"] = _product(generator, _TYPES[0], "NN", client.PLAIN, _SPLIT_SIZES)
    a, b = (small_matrix(generator, SIZES[:2], "f32") for _ in range(2))
    stored, options = [as_bytes(it, "f32") for it in (a, b)], {"sizes": SIZES[:2]}
    total = as_bytes(ALPHA * a + BETA * b, "f32")
    calls["transform"] = Call("add", stored, options | {"scales": (ALPHA, BETA)}, total)
    shares = np.exp(a) / np.exp(a).sum(axis=1, keepdims=True)
    calls["softmax"] = Call("softmax", [as_bytes(a.T, "f32")], options, as_bytes(shares.T, "f32"))
    return calls


def run(tree, gpu, calls, execute=None):
    """Without `execute`, no kernel runs, and so a call that succeeds is wrong."""
    with tempfile.TemporaryDirectory() as name, _opens(tree / FOLDER) as opened:
        folder, listed = Path(name), {}
        for name, call in calls.items():
            inputs = [f"{name}.{at}" for at in range(len(call.inputs))]
            for file, content in zip(inputs, call.inputs, strict=True):
                (folder / file).write_bytes(content)
            listed[name] = call.function, inputs, len(call.expected), call.options
        (folder / "calls.json").write_text(json.dumps(listed))
        command = [
            sys.executable,
            client.__file__,
            next((tree / LIBRARIES).glob("libhipblaslt.so.?")),
            folder,
        ]
        result = on_newer_hip(llama.newer_hip(), command, gpu, tree / LIBRARIES, execute=execute)
        done = {name: (folder / name).read_bytes() for name in calls if (folder / name).exists()}
    assert result.status == 0 or not done, result.stderr[-4000:]
    right = {name for name, content in done.items() if calls[name].gives(content)}
    return Outcome(right, done.keys() - right, opened, [it.kernel for it in result.dispatches])


def _product(generator, types, layouts, epilogue, sizes=SIZES):
    """The numbers are so small that no sum is rounded, even as a bf16."""
    (m, n, k), (inputs, output, _) = sizes, types
    a, b, c, bias = (small_matrix(generator, it, inputs) for it in ((m, k), (k, n), (m, n), (m, 1)))
    expected = ALPHA * a @ b + BETA * c + bias * bool(epilogue & client.WITH_BIAS)
    expected = expected.clip(0, None) if epilogue & _RELU else expected
    stored = (as_bytes(x if how == "N" else x.T, inputs) for x, how in zip((a, b), layouts, strict=True))
    options = {"types": [_NUMBERS[it] for it in types], "layouts": layouts, "sizes": sizes}
    return Call(
        "multiply",
        [*stored, *(as_bytes(it, output) for it in (c, bias, c))],
        options | {"epilogue": epilogue, "scales": (ALPHA, BETA)},
        as_bytes(expected.clip(-128, 127) if output == "i8" else expected, output),
        output,
    )


@contextmanager
def _opens(folder):
    """The names of the files in it that anything opens meanwhile, as the kernel reports them."""
    system, names = ctypes.CDLL(None), set()
    with open(system.inotify_init1(os.O_NONBLOCK), "rb", buffering=0) as events:
        assert system.inotify_add_watch(events.fileno(), bytes(folder), _OPENED) >= 0
        yield names
        data = events.read(_ROOM_FOR_EVENTS) or b""
    while data:
        end = _EVENT.size + _EVENT.unpack_from(data)[-1]
        names |= {data[_EVENT.size : end].rstrip(b"\0").decode()} - {""}
        data = data[end:]
