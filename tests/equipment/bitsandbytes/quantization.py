"""Launches of the kernels that quantize, dequantize and fill."""

import numpy as np

from tests.equipment.bitsandbytes.cases import (
    CODES,
    EPSILON,
    GENERAL_8BIT,
    Case,
    assert_close,
    assert_quantized,
    blockwise_absmax,
    decode,
    nibbles,
)

_FILL, _ARANGE, _MULTIPLY = range(3)


def _quantize(inputs, block, tile, workgroup, kind, stochastic):
    n, code = inputs.count(tile), CODES[kind]
    source = inputs.normal(n)

    def check(buffers):
        values = decode(source)
        absmax = blockwise_absmax(values, block)
        assert_close(buffers["absmax"], absmax, 0)
        indices = buffers["out"] if kind == GENERAL_8BIT else nibbles(buffers["out"])[:n]
        scaled = values / absmax.repeat(block)[:n]
        if stochastic:
            assert_close(indices, np.searchsorted(code, scaled) - 0.5, 0.5 + (abs(scaled) == 1))
        else:
            assert_quantized(indices, scaled, code)

    arguments = {
        "code": CODES[GENERAL_8BIT],
        "A": source,
        "absmax": inputs.output(-(-n // block), "f32"),
        "out": inputs.output(n if kind == GENERAL_8BIT else (n + 1) // 2, "u8"),
        "rand": np.float32(inputs.random.random(1024 + tile)) if stochastic else 0,
        "rand_offset": 5,
        "n": n,
    }
    return Case(-(-n // tile), workgroup, arguments, check)


def quantize(inputs, block, per_thread, stochastic, kind):
    return _quantize(inputs, block, block, block // per_thread, kind, stochastic)


def quantize_small(inputs, block, kind):
    return _quantize(inputs, block, 2 * inputs.lanes, inputs.lanes, kind, False)


def dequantize(inputs, tile, workgroup, _per_thread, kind):
    per_byte, block = 1 if kind == GENERAL_8BIT else 2, 256 if inputs.is_other else 64
    n = inputs.count(tile * per_byte)
    grid = -(-n // (tile * per_byte))
    # The kernel reads a scale for every thread, also past the end.
    packed, absmax = inputs.bytes(-(-n // per_byte)), inputs.normal(grid * tile * per_byte // block, "f32")

    def check(buffers):
        indices = packed if kind == GENERAL_8BIT else nibbles(packed)[:n]
        expected = decode(CODES[kind][indices]) * absmax.repeat(block)[:n]
        assert_close(buffers["out"], expected, 2 * EPSILON[inputs.element] * abs(expected) + 2.0**-24)

    arguments = {"code": CODES[GENERAL_8BIT], "A": packed, "absmax": absmax, "out": inputs.output(n)}
    return Case(grid, workgroup, arguments | {"blocksize": block // per_byte, "n": n}, check)


def quantize_rows(inputs, workgroup, has_threshold):
    rows, columns, threshold = 2, inputs.count(workgroup), 2.0 * has_threshold
    source = inputs.normal((rows, columns))

    def check(buffers):
        values = np.where(abs(source) < (threshold or np.inf), decode(source), 0)
        absmax = abs(values).max(axis=1)
        assert_close(buffers["stats"], absmax, 0)
        assert_close(buffers["out"], values * 127 / absmax[:, None], 0.5001)

    arguments = {"A": source, "out": np.zeros(source.shape, np.int8), "stats": inputs.output(rows, "f32")}
    return Case(rows, workgroup, arguments | {"threshold": threshold, "rows": rows, "cols": columns}, check)


def dequantize_product(inputs, per_thread, workgroup):
    rows, columns = (32, 64) if inputs.is_other else (37, 67)
    product = inputs.random.integers(-(1 << 20), 1 << 20, (rows, columns), np.int32)
    row_stats, column_stats, bias = inputs.positive(rows), inputs.positive(columns), inputs.normal(columns)

    def check(buffers):
        expected = product * np.outer(row_stats, column_stats) / 127**2 + (0 if inputs.is_other else bias)
        assert_close(buffers["out"], expected, EPSILON["f16"] * (abs(expected) + 0.01))

    arguments = {"A": product, "row_stats": row_stats, "column_stats": column_stats}
    arguments |= {"out": inputs.output(product.shape), "bias": 0 if inputs.is_other else bias}
    arguments |= {"rows": rows, "columns": columns, "n": product.size}
    return Case(-(-product.size // (per_thread * workgroup)), workgroup, arguments, check)


def elementwise(inputs, function):
    n, is_bytes = inputs.count(2048), inputs.element == "u8"
    a, b = (inputs.bytes(n) if is_bytes else inputs.normal(n) for _ in range(2))
    value = 201 if is_bytes else 2.5

    def check(buffers):
        expected = {_FILL: np.full(n, value), _ARANGE: np.arange(n), _MULTIPLY: a * b}[function]
        assert_close(buffers["A"], expected, 0)

    # A workgroup of one takes the path for a stride of one.
    grid, workgroup = (1, 1) if is_bytes and inputs.is_other else (2, 512)
    return Case(grid, workgroup, {"A": a, "B": b, "value": value, "n": n}, check)
