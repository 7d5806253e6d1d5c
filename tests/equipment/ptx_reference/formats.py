"""Binary floating-point formats, and exact rounding into them."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

ROUNDINGS = ("rn", "rz", "rm", "rp")


def is_negative(value):
    return math.copysign(1, value) < 0 if isinstance(value, float) else value < 0


def round_magnitude(numerator, denominator, rounding, negative):
    """The integer that a ratio, the magnitude of a number, rounds to."""
    whole, rest = divmod(numerator, denominator)
    if not rest:
        return whole
    if rounding == "rn":
        return whole + (2 * rest + (whole & 1) > denominator)
    if rounding == "rna":
        return whole + (2 * rest >= denominator)
    return whole + (rounding == ("rm" if negative else "rp"))


@dataclass(frozen=True)
class Format:
    exponent_bits: int
    fraction_bits: int

    @cached_property
    def width(self):
        return 1 + self.exponent_bits + self.fraction_bits

    @cached_property
    def bias(self):
        return (1 << self.exponent_bits - 1) - 1

    @cached_property
    def sign(self):
        return 1 << self.width - 1

    @cached_property
    def least_normal(self):
        return 1 << self.fraction_bits

    @cached_property
    def infinity(self):
        return self.sign - self.least_normal

    @cached_property
    def one(self):
        return self.bias << self.fraction_bits

    def magnitude(self, bits):
        return bits & self.sign - 1

    def is_nan(self, bits):
        return self.magnitude(bits) > self.infinity

    def is_subnormal(self, bits):
        return 0 < self.magnitude(bits) < self.least_normal

    def flush(self, bits):
        return bits & self.sign if self.is_subnormal(bits) else bits

    def decode(self, bits, flush=False):
        """A Python float, which holds every value of every format exactly."""
        magnitude = self.magnitude(self.flush(bits) if flush else bits)
        if magnitude >= self.infinity:
            value = math.inf if magnitude == self.infinity else math.nan
        else:
            exponent, fraction = divmod(magnitude, self.least_normal)
            significand = fraction + self.least_normal * (exponent > 0)
            value = math.ldexp(significand, max(exponent, 1) - self.bias - self.fraction_bits)
        return -value if bits & self.sign else value

    def encode(self, value, rounding="rn"):
        """The bits of an int, a Fraction or a float, rounded once."""
        negative = is_negative(value)
        sign = self.sign * negative
        if isinstance(value, float) and not math.isfinite(value):
            return self.sign - 1 if math.isnan(value) else sign | self.infinity
        numerator, denominator = abs(value).as_integer_ratio()
        if not numerator:
            return sign
        exponent = numerator.bit_length() - denominator.bit_length()
        exponent -= numerator << max(-exponent, 0) < denominator << max(exponent, 0)
        exponent = max(exponent, 1 - self.bias)
        shift = self.fraction_bits - exponent
        units = round_magnitude(numerator << max(shift, 0), denominator << max(-shift, 0), rounding, negative)
        magnitude = (exponent + self.bias - 1 << self.fraction_bits) + units
        if magnitude >= self.infinity:
            stays_finite = rounding in ("rz", "rp" if negative else "rm")
            magnitude = self.infinity - stays_finite
        return sign | magnitude

    def ulp(self, value):
        exponent = math.frexp(value)[1] - 1 if value else -self.bias
        return Fraction(2) ** (max(exponent, 1 - self.bias) - self.fraction_bits)


F16, BF16, F32, F64 = Format(5, 10), Format(8, 7), Format(8, 23), Format(11, 52)
FORMATS = {"f16": F16, "bf16": BF16, "f32": F32, "f64": F64}
