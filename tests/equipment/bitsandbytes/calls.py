"""Calls every GPU function of a bitsandbytes library through its C interface, and compares with numpy.

It runs under the mock GPU, takes the library and a pattern, and prints a line of JSON for each call.
"""

import ctypes
import json
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from tests.equipment.bitsandbytes import optimizers, products, quantization
from tests.equipment.bitsandbytes.cases import FP4, GENERAL_8BIT, NF4, Case, Inputs, Variant, assert_close

ELEMENTS = {"fp32": "f32", "fp16": "f16", "bf16": "bf16"}
KINDS = {"": GENERAL_8BIT, "_fp4": FP4, "_nf4": NF4}
OPTIMIZERS = ("adam", "momentum", "rmsprop", "adagrad", "lion", "ademamix")
_PLAIN_PRODUCTS = ((1, 5, 1216), (3, 5, 192), (8, 2, 128))  # Rows, columns and depth.
_ON_TENSOR_CORES = ((33, 70, 128), (33, 70, 192), (64, 64, 128), (130, 40, 64))
_IN_A_LARGE_TILE = (64, 128, 128)  # From capability 8.0 on, it asks for more shared memory than AMD has.
USES_BLAS = r"igemm"
IS_TOO_LARGE = "x".join(map(str, _IN_A_LARGE_TILE))
_TO_DEVICE, _TO_HOST = 1, 2
_OF_32_BITS = (
    "g p state1 state2 unorm max_unorm param_norm beta1 beta2 beta3 alpha eps weight_decay step lr "
    "gnorm_scale skip_zeros n"
)
_OF_8_BITS = (
    "p g state1 state2 beta1 beta2 beta3 alpha eps step lr code1 code2 absmax1 absmax2 weight_decay "
    "gnorm_scale skip_zeros n"
)
_ABSENT = {"state2": 0, "code2": 0, "absmax2": 0, "beta3": 0.0, "alpha": 0.0, "stream": 0}


@dataclass(frozen=True)
class Call:
    function: str
    element: str
    variant: Variant
    make: Callable  # From `Inputs` to a `Case`, whose grid is of no use here.
    parameters: str  # The names of the case's arguments, in the function's order.
    detail: str = ""

    def __str__(self):
        return "-".join(filter(None, [self.function, self.detail, self.variant.name.lower()]))


def calls():
    for variant in (Variant.PLAIN, Variant.OTHER):
        for function, element, make, parameters, *detail in (*_conversions(), *_steps(), *_products()):
            yield Call(function, element, variant, make, parameters, *detail)


def _with(make, **more):
    def extended(inputs):
        case = make(inputs)
        return Case(0, 0, case.arguments | more, case.check)

    return extended


def _conversions():
    for (name, element), (suffix, kind) in product(ELEMENTS.items(), KINDS.items()):
        for block in (32, 64, 128, 256, 512, 1024, 2048, 4096)[kind == GENERAL_8BIT :]:
            make = partial(quantization.quantize, block=block, per_thread=1, stochastic=0, kind=kind)
            function, parameters = f"cquantize_blockwise_{name}{suffix}", "code A absmax out block n"
            yield function, element, _with(make, block=block), parameters, str(block)
        function, parameters = f"cdequantize_blockwise_{name}{suffix}", "code A absmax out block n stream"
        yield function, element, partial(_dequantize, kind=kind), parameters
    yield "cint8_vector_quant", "f16", _quantize_rows, "A out stats threshold rows cols stream"
    make = partial(quantization.dequantize_product, per_thread=4, workgroup=512)
    yield "cdequant_mm_int32_fp16", "f16", make, "A row_stats column_stats out bias rows columns stream"
    functions = ("cfill_fp32", "f32", 0), ("cfill_uint8", "u8", 0), ("carange_fp32", "f32", 1)
    for function, element, number in (*functions, ("c_mul_fp32", "f32", 2)):
        yield function, element, partial(quantization.elementwise, function=number), "A B value n"


def _dequantize(inputs, kind):
    """The kernel counts a block in bytes, and the function in values."""
    case = quantization.dequantize(inputs, 512, 64, 8, kind)
    block = case.arguments["blocksize"] * (1 if kind == GENERAL_8BIT else 2)
    return Case(0, 0, case.arguments | {"block": block}, case.check)


def _quantize_rows(inputs):
    return quantization.quantize_rows(inputs, 1024, inputs.is_other)


def _steps():
    for optimizer, (name, element) in product(OPTIMIZERS, ELEMENTS.items()):
        kind = getattr(optimizers, optimizer.upper())
        make = partial(optimizers.update_8bit, kind=kind, block=256, _per_thread=1)
        yield f"c{optimizer}_8bit_blockwise_grad_{name}", element, make, _OF_8_BITS
        is_older = optimizer in ("momentum", "rmsprop", "adagrad")
        if not is_older or name != "bf16":
            make = partial(optimizers.update_32bit, kind=kind, finds_the_norm=True)
            yield f"c{optimizer}32bit_grad_{name[2:] if is_older else name}", element, make, _OF_32_BITS


def _products():
    for name, element in ELEMENTS.items():
        make = partial(products.matrix_vector, workgroup=128, _bits=0)
        parameters = "M N K A B absmax code out lda ldb ldc blocksize stream"
        yield f"cgemm_4bit_inference_naive_{name}", element, make, parameters
        parameters = (
            "A B absmax absmax_8bit absmax_code absmax_offset C bias M N K blocksize quant_type stream"
        )
        for shape in _PLAIN_PRODUCTS + (*_ON_TENSOR_CORES, _IN_A_LARGE_TILE) * (name != "fp32"):
            make = partial(_four_bit_product, shape=shape)
            yield f"cgemm_4bit_{name}", element, make, parameters, "x".join(map(str, shape))
    parameters = "context transposes_a transposes_b m n k A B C lda ldb ldc"
    yield "cigemm", "", _integer_product, parameters
    yield (
        "cbatched_igemm",
        "",
        partial(_integer_product, batch=3),
        f"{parameters} stride_a stride_b stride_c batch",
    )
    for suffix in ("32", "8", "8_rowscale"):
        parameters = "context k n m A B C scales lda ldb ldc stream"
        yield f"cigemmlt_{suffix}", "", partial(_light_product, suffix=suffix), parameters


def _four_bit_product(inputs, shape):
    if shape not in _PLAIN_PRODUCTS:
        return products.tiled_matrix_matrix(inputs, 1, 1, 1, shape)
    case = products.matrix_matrix(inputs, 1, shape)
    return Case(0, 0, case.arguments, partial(case.check, truncates=False))


def _integer_product(inputs, batch=1, transposes_a=None, limit=128):
    """In column-major terms, C is m by n. So numpy sees each matrix transposed."""
    m, n, k = 20, 12, 32
    transposes_a = inputs.is_other if transposes_a is None else transposes_a
    a, b = (inputs.random.integers(-limit, limit, (batch, size, k), np.int8) for size in (m, n))
    expected = np.int32(b) @ np.int32(a).transpose(0, 2, 1)
    arguments = {"transposes_a": transposes_a, "transposes_b": False, "m": m, "n": n, "k": k, "batch": batch}
    arguments |= {"A": a if transposes_a else a.transpose(0, 2, 1).copy(), "B": b, "C": expected + 77}
    arguments |= {"lda": k if transposes_a else m, "ldb": k, "ldc": m, "expected": expected}
    arguments |= {"stride_a": m * k, "stride_b": n * k, "stride_c": m * n}
    return Case(0, 0, arguments, lambda buffers: assert_close(buffers["C"], expected, 0))


def _light_product(inputs, suffix):
    case = _integer_product(inputs, transposes_a=True, limit=128 if suffix == "32" else 7)
    if suffix == "32":
        return Case(0, 0, case.arguments | {"scales": 0}, case.check)
    exact = case.arguments["expected"]
    scales = inputs.positive(exact.shape[-1]) if suffix == "8_rowscale" else 0
    expected = np.clip(exact * (scales if suffix == "8_rowscale" else 1), -128, 127)
    arguments = case.arguments | {"C": np.full(exact.shape, 77, np.int8), "scales": scales}
    return Case(0, 0, arguments, lambda buffers: assert_close(buffers["C"], expected, 0.5001))


class Client:
    def __init__(self, path):
        self.library = ctypes.CDLL(path)
        loaded = re.search(r"/\S*libamdhip64\S*", Path("/proc/self/maps").read_text())  # By its stand-in.
        self.runtime = ctypes.CDLL(loaded[0])
        self.library.get_context.restype = self.library.cget_managed_ptr.restype = ctypes.c_void_p

    def hip(self, name, *arguments):
        status = getattr(self.runtime, f"hip{name}")(*map(_typed, arguments))
        assert status == 0, f"hip{name} gave {status}"

    def on_device(self, array):
        address = ctypes.c_void_p()
        self.hip("Malloc", ctypes.addressof(address), array.nbytes)
        self.hip("Memcpy", address.value, array.ctypes.data, array.nbytes, _TO_DEVICE)
        return address.value

    def on_host(self, address, like):
        array = np.empty_like(like)
        self.hip("Memcpy", array.ctypes.data, address, array.nbytes, _TO_HOST)
        return array

    def check(self, call):
        case = call.make(Inputs(call, call.variant, 32))
        arrays = {name: it.copy() for name, it in case.arguments.items() if isinstance(it, np.ndarray)}
        addresses = {name: self.on_device(array) for name, array in arrays.items()}
        values = _ABSENT | case.arguments | addresses
        if "context" in call.parameters:
            values["context"] = self.library.get_context()
        status = getattr(self.library, call.function)(*(_typed(values[it]) for it in call.parameters.split()))
        assert status == 0 or "igemmlt" not in call.function, f"it returned {status}"
        self.hip("DeviceSynchronize")
        case.check({name: self.on_host(addresses[name], array) for name, array in arrays.items()})

    def check_paged_memory(self):
        count = 1500
        address = self.library.cget_managed_ptr(_typed(4 * count))
        self.library.cprefetch(*map(_typed, (address, 4 * count, 0)))
        self.library.carange_fp32(*map(_typed, (address, 0, 0.0, count)))
        self.hip("DeviceSynchronize")
        assert_close(
            np.ctypeslib.as_array((ctypes.c_float * count).from_address(address)), np.arange(count), 0
        )


def _typed(value):
    """On x86-64, every integer and pointer takes a whole register or slot."""
    return ctypes.c_float(value) if isinstance(value, float) else ctypes.c_int64(value)


def main(path, pattern):
    client = Client(path)
    checks = {str(call): partial(client.check, call) for call in calls()}
    checks["cget_managed_ptr-cprefetch"] = client.check_paged_memory
    for name in filter(re.compile(pattern).search, checks):
        try:
            checks[name]()
            failure = None
        except AssertionError as error:
            failure = str(error)
        print(json.dumps([name, failure]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
