"""`cvt`."""

import itertools
import math

from tests.equipment.ptx_reference.case import instruction, spellings
from tests.equipment.ptx_reference.expectations import AnyNan, OneOf, Pair, Unspecified
from tests.equipment.ptx_reference.families.floats import finish
from tests.equipment.ptx_reference.formats import F32, FORMATS, Format, round_magnitude
from tests.equipment.ptx_reference.types import INTEGERS, clamp, element, integer, width, wrap

WHOLE = ("u8", "s8", *INTEGERS)
TF32 = Format(8, 10)


def to_integer(value, rounding):
    magnitude = round_magnitude(*abs(value).as_integer_ratio(), rounding, value < 0)
    return -magnitude if value < 0 else magnitude


def convert(modifiers, result, source, bits):
    """An integer result is a number, which a wider register extends as its type says."""
    flush = "ftz" in modifiers
    integral = next((each[:2] for each in modifiers if each in ("rni", "rzi", "rmi", "rpi")), None)
    value = (
        FORMATS[source].decode(bits, flush and source == "f32")
        if source in FORMATS
        else integer(source, bits)
    )
    if result in FORMATS:
        if integral and math.isfinite(value):
            value = math.copysign(to_integer(value, integral), value)
        return finish(
            FORMATS[result], value, [each for each in modifiers if each != "ftz" or result == "f32"]
        )
    if source not in FORMATS:
        return clamp(result, value) if "sat" in modifiers else integer(result, value)
    if math.isnan(value):
        return integer(result, 1 << width(result) - 1) if source == "f64" or width(result) == 64 else 0
    return clamp(result, to_integer(value, integral) if math.isfinite(value) else value)


def conversion(form, output=None, kind=None):
    _, *modifiers, result, source = form.split(".")
    operands = f"%d0, %a /* {output} from {kind} */" if output else None
    rows = 192 if source in ("f32", "f64") else 128
    return instruction(
        form,
        output or result,
        [kind or source],
        lambda a: convert(modifiers, result, source, a),
        rows,
        operands,
    )


def _two_at_once(form):
    _, *modifiers, result, source = form.split(".")

    def meaning(a, b):
        return Pair(*(convert(modifiers, element(result), source, each) for each in (b, a)), 16)

    return instruction(form, result, [source] * 2, meaning, 256)


def _to_tf32(form):
    modifiers = form.split(".")

    def meaning(a):
        if F32.is_nan(a):  # The manual does not say what becomes of a payload that lies in the low bits.
            return AnyNan(F32) if a & F32.least_normal >> 1 else Unspecified()
        bits = TF32.encode(F32.decode(a), modifiers[1])
        bits -= "satfinite" in modifiers and TF32.magnitude(bits) == TF32.infinity
        if "relu" in modifiers and bits & TF32.sign:
            return OneOf((0, F32.sign)) if bits == TF32.sign else 0
        return bits << F32.width - TF32.width

    return instruction(form, "b32", ["f32"], meaning, 192)


def _packing(form):
    result = form.split(".")[3]
    bits = width(result)

    def meaning(a, b, c=0):
        high, low = (wrap(clamp(result, integer("s32", each)), bits) for each in (a, b))
        return (c << bits | high) << bits | low

    return instruction(form, "b32", ["b32"] * (2 if bits == 16 else 3), meaning)


def _can_overflow(result, source):
    return any(clamp(result, end) != end for end in (clamp(source, -math.inf), clamp(source, math.inf)))


def cases():
    directed, integral, whole = "rn|rz|rm|rp", "rni|rzi|rmi|rpi", "|".join(WHOLE)
    wider = "|".join(INTEGERS)
    pairs = list(itertools.product(WHOLE, WHOLE))
    forms = [
        *(f"cvt.{result}.{source}" for result, source in pairs),
        *(f"cvt.sat.{result}.{source}" for result, source in pairs if _can_overflow(result, source)),
        *spellings("cvt", directed, "f16|bf16|f32|f64", wider),
        *spellings("cvt.rn", "f16|f32|f64", "u8|s8"),
        *spellings("cvt.rn", "sat.f32|ftz.f32|sat.f16|sat.f64", "s32"),
        *spellings("cvt", integral, whole, "f32|f64"),
        *spellings("cvt", integral, "s16|u32|s32|s64", "f16|bf16"),
        *spellings("cvt.rzi", "u16|u64", "f16|bf16"),
        *spellings("cvt.rzi", "u8|s8", "f16"),
        *spellings("cvt", integral, "ftz", "s32|u32|s64", "f32"),
        *spellings("cvt.rni.sat", "s8|u8|s32", "f32"),
        *spellings("cvt", integral, "f16.f16|bf16.bf16|f32.f32|ftz.f32.f32|sat.f32.f32|f64.f64"),
        *spellings("cvt", directed, "f16.f32|bf16.f32|f16.f64|bf16.f64|f32.f64|ftz.f32.f64|ftz.f16.f32"),
        *spellings("cvt", directed, "f16.bf16|bf16.f16"),
        *spellings("cvt", "f32.f16|f32.bf16|f64.f16|f64.bf16|f64.f32|f32.f32|f64.f64"),
        *spellings("cvt.ftz", "f32.f16|f32.bf16|f64.f32|f32.f32|sat.f32.f32"),
        *spellings("cvt.sat", "f16.f16|f32.f32|f64.f64|f32.f16|f64.f32"),
        *spellings("cvt.rn.sat", "f16.f32|f32.f64"),
        *spellings("cvt", "rn|rz", "relu|satfinite|relu.satfinite", "f16|bf16", "f32"),
    ]
    yield from map(conversion, forms)
    for form in spellings("cvt", "s8|u8|s16|u16", "s8|u16|s32"):
        yield conversion(form, "b32", "b32")
    for form in ("cvt.s32.s16", "cvt.u32.s8", "cvt.sat.s8.s32", "cvt.s64.s32"):
        yield conversion(form, "b64", "b64")
    yield conversion("cvt.rzi.s8.f32", "b32", "f32")
    yield conversion("cvt.rn.f32.s8", "f32", "b32")
    yield from map(_two_at_once, spellings("cvt", "rn|rz", "|relu|satfinite", "f16x2|bf16x2", "f32"))
    yield from map(_to_tf32, spellings("cvt", "rna|rna.satfinite|rn|rz|rn.relu|rz.relu", "tf32.f32"))
    yield from map(_packing, spellings("cvt.pack.sat", "u16|s16", "s32"))
    yield from map(_packing, spellings("cvt.pack.sat", "u8|s8|u4|s4|u2|s2", "s32.b32"))
