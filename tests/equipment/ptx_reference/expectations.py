"""The results that the manual allows. An int stands for exactly those bits, in two's complement."""

import math
from dataclasses import dataclass
from fractions import Fraction

from tests.equipment.ptx_reference.formats import Format
from tests.equipment.ptx_reference.types import wrap


def allows(expected, bits, width):
    return wrap(expected, width) == bits if isinstance(expected, int) else expected.allows(bits)


@dataclass(frozen=True)
class Unspecified:
    def allows(self, bits):
        return True


@dataclass(frozen=True)
class AnyNan:
    format: Format

    def allows(self, bits):
        return self.format.is_nan(bits)


@dataclass(frozen=True)
class OneOf:
    choices: tuple[int, ...]

    def allows(self, bits):
        return bits in self.choices


@dataclass(frozen=True)
class Near:
    format: Format
    value: float
    error: float
    flushed: bool = False

    def allows(self, bits):
        form, size = self.format, abs(self.value)
        result = form.decode(bits)
        if math.isnan(result) or (self.flushed and form.is_subnormal(bits)):
            return False
        if math.isinf(result):
            return result * self.value > 0 and size + self.error > form.decode(form.infinity - 1)
        if self.flushed and result == 0:
            return size - self.error < form.decode(form.least_normal)
        return abs(Fraction(result) - Fraction(self.value)) <= self.error


@dataclass(frozen=True)
class Pair:
    low: object
    high: object
    width: int  # Of each.

    def allows(self, bits):
        high, low = divmod(bits, 1 << self.width)
        return allows(self.low, low, self.width) and allows(self.high, high, self.width)
