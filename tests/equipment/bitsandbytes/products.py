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

_BLOCK = 64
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


def matrix_matrix(inputs, row_tile, shape=None):
    is_nested, kind = inputs.is_other, FP4 if inputs.is_other else NF4
    rows = row_tile + (inputs.variant is Variant.PLAIN)
    columns, depth = 5 if inputs.variant is Variant.PLAIN else 2, 1024 + 3 * _BLOCK
    rows, columns, depth = shape or (rows, columns, depth)
    a, packed, bias = (
        inputs.normal((rows, depth)),
        inputs.bytes((columns, depth // 2)),
        inputs.normal(columns),
    )
    blocks = columns * depth // _BLOCK
    # Large scales, because this version of the library truncates the lanes' sums to integers as it adds them.
    absmax, small_absmax, offset = 64 * inputs.positive(blocks), inputs.bytes(blocks), np.float32([80])

    def check(buffers, truncates=True):
        scales = CODES[GENERAL_8BIT][small_absmax] * absmax[0] + offset if is_nested else absmax
        terms = _terms(a, packed, CODES[kind], scales)
        expected = terms.sum(axis=-1) + (0 if is_nested else decode(bias))
        assert_close(buffers["C"], expected, _tolerance(inputs, terms) + _WAVE * truncates)

    nesting = {"absmax_8bit": small_absmax, "absmax_code": CODES[GENERAL_8BIT], "absmax_offset": offset}
    arguments = {"A": a, "B": packed, "absmax": absmax} | (
        nesting if is_nested else dict.fromkeys(nesting, 0)
    )
    arguments |= {"C": inputs.output((rows, columns)), "bias": 0 if is_nested else bias}
    arguments |= {"M": rows, "N": columns, "K": depth, "blocksize": _BLOCK, "quant_type": kind}
    return Case((-(-columns // _WAVES), -(-rows // row_tile)), _WAVES * _WAVE, arguments, check)
