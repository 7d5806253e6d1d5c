"""Launches of the kernels that multiply by a 4-bit matrix."""

import numpy as np

from tests.equipment.bitsandbytes.cases import (
    CODES,
    EPSILON,
    FP4,
    GENERAL_8BIT,
    NF4,
    Case,
    Variant,
    assert_close,
    decode,
    nibbles,
)

_BLOCK, _NESTED_BLOCK, _WIDEST_TILE = 64, 256, 256
_WAVES, _WAVE = 4, 32  # As the matrix product counts them, whatever the hardware has.


def _terms(a, packed, code, absmax):
    """The products to be summed, by row of A, row of B and position."""
    weights = decode(code[nibbles(packed)]) * absmax.repeat(_BLOCK)[: 2 * packed.size].reshape(
        len(packed), -1
    )
    return decode(a)[:, None, :] * weights


def _tolerance(inputs, terms):
    """Each term is rounded a few times, and the errors are independent."""
    return (2 * EPSILON[inputs.element] + 16 * EPSILON["f32"]) * np.sqrt((terms**2).sum(axis=-1))


def matrix_vector(inputs, workgroup, _bits):
    # A last lane with fewer than 32 values takes the slow path. Rows must start aligned, so there is one.
    sweep, waves = 32 * inputs.lanes, workgroup // inputs.lanes
    rows, depth = (1, sweep + 26) if inputs.is_other else (waves + waves // 2, sweep + 5 * _BLOCK)
    grid = -(-rows // waves)
    a, packed = inputs.normal((1, depth)), inputs.bytes((rows, depth // 2))
    absmax = inputs.positive(grid * waves * depth // _BLOCK + 1)  # Waves without a row read theirs too.

    def check(buffers):
        terms = _terms(a, packed, CODES[NF4], absmax)
        assert_close(buffers["out"], terms.sum(axis=-1), _tolerance(inputs, terms))

    arguments = {"M": rows, "N": 1, "K": depth, "A": a, "B": packed, "absmax": absmax, "code": CODES[NF4]}
    arguments |= {
        "out": inputs.output(rows),
        "lda": rows,
        "ldb": depth // 2,
        "ldc": rows,
        "blocksize": _BLOCK,
    }
    return Case(grid, workgroup, arguments, check)


def _product(inputs, rows, columns, depth, scale):
    """The arguments, and a function that gives the terms of each result and its bias."""
    is_nested, kind = inputs.is_other, FP4 if inputs.is_other else NF4
    a, packed, bias = (
        inputs.normal((rows, depth)),
        inputs.bytes((columns, depth // 2)),
        inputs.normal(columns),
    )
    blocks = columns * depth // _BLOCK
    absmax, small_absmax = scale * inputs.positive(blocks), inputs.bytes(blocks)
    offset = np.float32([1.25 * scale])

    def terms():
        outer = absmax.repeat(_NESTED_BLOCK)[:blocks]
        scales = CODES[GENERAL_8BIT][small_absmax] * outer + offset if is_nested else absmax
        return _terms(a, packed, CODES[kind], scales), 0 if is_nested else decode(bias)

    nesting = {"absmax_8bit": small_absmax, "absmax_code": CODES[GENERAL_8BIT], "absmax_offset": offset}
    arguments = {"A": a, "B": packed, "absmax": absmax} | (
        nesting if is_nested else dict.fromkeys(nesting, 0)
    )
    # The tensor-core kernels read a bias for every other column of their tile, even beyond the last.
    padded = np.pad(bias, (0, -columns % _WIDEST_TILE))
    arguments |= {"C": inputs.output((rows, columns)), "bias": 0 if is_nested else padded}
    return arguments | {"M": rows, "N": columns, "K": depth, "blocksize": _BLOCK, "quant_type": kind}, terms


def matrix_matrix(inputs, row_tile, shape=None):
    rows = row_tile + (inputs.variant is Variant.PLAIN)
    columns, depth = 5 if inputs.variant is Variant.PLAIN else 2, 1024 + 3 * _BLOCK
    rows, columns, depth = shape or (rows, columns, depth)
    # Large scales, because this version of the library truncates the lanes' sums to integers as it adds them.
    arguments, terms = _product(inputs, rows, columns, depth, 64)

    def check(buffers, truncates=True):
        each, bias = terms()
        assert_close(buffers["C"], each.sum(axis=-1) + bias, _tolerance(inputs, each) + _WAVE * truncates)

    return Case((-(-columns // _WAVES), -(-rows // row_tile)), _WAVES * _WAVE, arguments, check)


def tiled_matrix_matrix(inputs, row_tile, column_tile, chunk, shape=None):
    """On tensor cores. A plain launch ends in partial tiles, and comes back to the first of two buffers."""
    is_plain = inputs.variant is Variant.PLAIN
    rows, columns = (row_tile + 3, column_tile - 5) if is_plain else (row_tile - 1, column_tile + 9)
    arguments, terms = _product(inputs, *(shape or (rows, columns, chunk * (3 if is_plain else 1))), 1)

    def check(buffers):
        each, bias = terms()
        expected = each.sum(axis=-1) + bias
        # Each weight is rounded to the element's type, and then the result.
        rounding = np.sqrt((each**2).sum(axis=-1)) + abs(expected) / 2
        assert_close(buffers["C"], expected, 2 * EPSILON[inputs.element] * rounding)

    grid, shared = (
        (-(-rows // row_tile), -(-columns // column_tile)),
        4 * (row_tile + column_tile) * (chunk + 8),
    )
    return Case(grid, 8 * _WAVE, arguments, check, shared)
