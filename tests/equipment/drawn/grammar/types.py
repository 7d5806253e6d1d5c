"""The types that kernels compute on, and values of them that tend to matter."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Type:
    """A scalar, a vector of `width` elements, or a struct of that many bytes."""

    name: str
    dtype: np.dtype
    width: int
    alignment: int

    @property
    def size(self):
        return self.dtype.itemsize * self.width

    @property
    def bits(self):
        return 8 * self.dtype.itemsize

    @property
    def is_float(self):
        return self.dtype.kind == "f"

    @property
    def is_signed(self):
        return self.dtype.kind == "i"

    @property
    def element(self):
        return named(f"{self.dtype.kind}{self.bits}")

    @property
    def unsigned(self):
        return named("u" + self.name[1:])

    def __str__(self):
        return self.name


def named(name):
    """Such as u8 or f16x2."""
    bits, _, width = name[1:].partition("x")
    dtype, width = np.dtype(f"<{name[0]}{int(bits) // 8}"), int(width or 1)
    return Type(name, dtype, width, dtype.itemsize * width)


U8, U32, U32X4, F32 = map(named, ("u8", "u32", "u32x4", "f32"))
INTEGERS = tuple(named(f"{kind}{bits}") for kind in "ui" for bits in (8, 16, 32, 64))
FLOATS = tuple(map(named, ("f16", "f32", "f32", "f64")))
INTEGER_VECTORS = tuple(map(named, ("u8x4", "i8x4", "u16x2", "i16x2", "u16x4", "u32x2", "u32x4")))
FLOAT_VECTORS = tuple(map(named, ("f16x2", "f16x2", "f16x4", "f32x2")))


def draw_integer(random, bits):
    """As an unsigned number. Inline constants, their neighbours and the edges of fields are common."""
    kinds = random.randint(-17, 65), (1 << random.randrange(bits)) - random.randint(0, 1)
    return random.choice((*kinds, random.getrandbits(bits), random.getrandbits(bits))) % (1 << bits)


def draw_values(random, type, count, with_signalling_nans=False):
    """The bytes of `count` values."""
    generator, count = np.random.default_rng(random.getrandbits(64)), count * type.width
    noise = np.frombuffer(generator.bytes(count * type.dtype.itemsize), type.dtype)
    if type.is_float:
        limits = np.finfo(type.dtype)
        edges = [0, 0.5, 1, np.inf, np.nan, limits.max, limits.tiny, limits.tiny / 4]
        edges = np.array(edges + [-edge for edge in edges], type.dtype)
        if with_signalling_nans:
            infinities = np.array([np.inf, -np.inf], type.dtype).view(type.unsigned.dtype)
            edges = np.concatenate([edges, (infinities + 1).view(type.dtype)])
        noise = np.where(np.isnan(noise), type.dtype.type(3), noise)
        usual, shares = generator.normal(0, 6, count).astype(type.dtype), (0.75, 0.13, 0.12)
    else:
        limits = np.iinfo(type.dtype)
        edges = np.array([0, 1, limits.max, limits.min, limits.max // 2 + 1], type.dtype)
        usual, shares = generator.integers(-40, 200, count).astype(type.dtype), (0.2, 0.1, 0.7)
    kinds = generator.choice(3, count, p=shares)
    return np.choose(kinds, [usual, generator.choice(edges, count), noise]).tobytes()
