"""What a launch consists of, and the seeded numbers that go into one."""

import enum
import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

GENERAL_8BIT, FP4, NF4 = 0, 1, 2
_FP4_SIZES = np.array([0, 1 / 192, 2 / 3, 1, 1 / 3, 1 / 2, 1 / 6, 1 / 4])
# NF4's values are quantiles of the normal distribution, as published with the format.
_NF4_NEGATIVE = [-1, -0.6961928, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.09105004]
_NF4_POSITIVE = [0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1]
CODES = {
    GENERAL_8BIT: np.float32(np.linspace(-1, 1, 256) ** 3),
    FP4: np.float32([*_FP4_SIZES, *-_FP4_SIZES]),
    NF4: np.float32([*_NF4_NEGATIVE, 0, *_NF4_POSITIVE]),
}
EPSILON = {"f32": 2.0**-23, "f16": 2.0**-10, "bf16": 2.0**-7}
_SPECIAL_VALUES = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-40, -1e-40, 1e-6, 6e4, -3e38]


class Variant(enum.Enum):
    PLAIN = "the usual options; a whole tile and a partial one"
    OTHER = "the other side of each option; one tile"
    SPECIAL = "zeros, infinities, NaNs and denormals among the inputs; has no numpy answer"


@dataclass(frozen=True)
class Case:
    """`arguments` are in the kernel's order, and the arrays among them become buffers.

    `check(buffers)` asserts that the buffers, after the launch, hold what numpy computes.
    """

    grid: object
    workgroup: int
    arguments: dict
    check: Callable
    shared_bytes: int = 0


def encode(values, element):
    """bf16, which numpy lacks, is kept as its bits."""
    with np.errstate(all="ignore"):
        if element != "bf16":
            return np.asarray(values, {"f32": np.float32, "f16": np.float16, "u8": np.uint8}[element])
        bits = np.float32(values).view(np.uint32)
    return np.uint16(bits + 0x7FFF + (bits >> 16 & 1) >> 16)


def decode(array):
    with np.errstate(all="ignore"):
        return np.float64((np.uint32(array) << 16).view(np.float32) if array.dtype == np.uint16 else array)


def nibbles(packed):
    return np.stack([packed >> 4, packed & 15], axis=-1).reshape(*packed.shape[:-1], -1)


def blockwise_absmax(values, size):
    return np.array([abs(values[start : start + size]).max() for start in range(0, len(values), size)])


def assert_close(actual, expected, tolerance):
    excess = abs(decode(actual).reshape(np.shape(expected)) - expected) - tolerance
    assert (excess <= 0).all(), f"{np.sum(~(excess <= 0))} values are off, by up to {excess.max()} too much"


def assert_quantized(indices, values, code, slack=1e-5):
    """Each index is that of the code's nearest value."""
    assert_close(code[indices], values, abs(values[:, None] - code).min(axis=1) + slack)


class Inputs:
    def __init__(self, name, variant, lanes):
        self.element, self.variant, self.lanes = name.element or "f16", variant, lanes
        self.is_other = variant is Variant.OTHER
        self.random = np.random.default_rng(zlib.crc32(f"{name} {variant.name}".encode()))

    def count(self, tile):
        """An odd number of elements, except for exactly one tile."""
        return {Variant.PLAIN: tile + tile * 5 // 8 + 1, Variant.OTHER: tile}.get(self.variant, tile - 3)

    def normal(self, shape, element=None):
        values = self.random.standard_normal(shape)
        if self.variant is Variant.SPECIAL:
            is_special = self.random.random(shape) < 1 / 64
            values = np.where(is_special, self.random.choice(_SPECIAL_VALUES, shape), values)
        return encode(values, element or self.element)

    def positive(self, shape):
        return np.float32(self.random.uniform(0.5, 2, shape))

    def bytes(self, shape):
        return self.random.integers(256, size=shape, dtype=np.uint8)

    def output(self, shape, element=None):
        """Not zeros, so that a missing store shows."""
        return encode(np.full(shape, 77), element or self.element)
