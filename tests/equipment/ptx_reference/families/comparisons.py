"""Comparisons, tests and selections."""

import math
import operator
from functools import partial

from tests.equipment.ptx_reference.case import instruction, spellings
from tests.equipment.ptx_reference.families.bits import LOGIC
from tests.equipment.ptx_reference.formats import FORMATS
from tests.equipment.ptx_reference.types import INTEGERS, UNTYPED, element, integer, wrap

ORDERED = "eq|ne|lt|le|gt|ge"
FLOATING = f"{ORDERED}|equ|neu|ltu|leu|gtu|geu|num|nan"
UNSIGNED_NAMES = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}
PROPERTIES = {
    "finite": lambda form, a: form.magnitude(a) < form.infinity,
    "infinite": lambda form, a: form.magnitude(a) == form.infinity,
    "number": lambda form, a: not form.is_nan(a),
    "notanumber": lambda form, a: form.is_nan(a),
    # "As a special case, positive and negative zero are considered normal numbers."
    "normal": lambda form, a: form.magnitude(a) < form.infinity and not form.is_subnormal(a),
    "subnormal": lambda form, a: form.is_subnormal(a),
}


def number(name, bits, flush):
    return FORMATS[name].decode(bits, flush) if name in FORMATS else integer(name, bits)


def compare(relation, a, b):
    if math.isnan(a) or math.isnan(b):
        return relation == "nan" or relation.endswith("u")
    if relation in ("num", "nan"):
        return relation == "num"
    return getattr(operator, UNSIGNED_NAMES.get(relation, relation[:2]))(a, b)


def _comparison(form, both=False, negated=False):
    opcode, relation, *modifiers, name = form.split(".")
    combine = next((LOGIC[each] for each in modifiers if each in LOGIC), None)
    is_pair = name.endswith("x2")

    def meaning(a, b, c=0):
        halves = [(wrap(a, 16), wrap(b, 16)), (a >> 16, b >> 16)] if is_pair else [(a, b)]
        truths = [
            compare(relation, *(number(element(name), x, "ftz" in form) for x in each)) for each in halves
        ]
        truths += [not truths[0]] * both
        truths = [combine(each, c ^ negated) if combine else each for each in truths]
        if opcode == "setp":
            return tuple(truths)
        result = element(modifiers[-1])
        true = FORMATS[result].one if result in FORMATS else 0xFFFF if is_pair else -1
        return sum(true * each << 16 * index for index, each in enumerate(truths))

    outputs = ("pred",) * (1 + (both or is_pair)) if opcode == "setp" else (modifiers[-1],)
    operands = f"%d0{'|%d1' * (len(outputs) - 1)}, %a, %b" + f", {'!' * negated}%c" * bool(combine)
    inputs = [name, name, *["pred"] * bool(combine)]
    return instruction(
        form, outputs, inputs, meaning, 128 if is_pair or name not in FORMATS else 256, operands
    )


def _select_by_sign(form):
    *_, name, condition = form.split(".")

    def meaning(a, b, c):
        return a if number(condition, c, "ftz" in form) >= 0 else b

    return instruction(form, name, [name, name, condition], meaning, 384 if condition == "f32" else 128)


def cases():
    plain = [
        *spellings("setp", "eq|ne", "b16|b32|b64"),
        *spellings("setp", ORDERED, "|".join(INTEGERS)),
        *spellings("setp", "lo|ls|hi|hs", "u16|u32|u64"),
        *spellings("setp", FLOATING, "f32|ftz.f32|f64|f16|bf16|f16x2"),
        *spellings("setp", "eq|ltu|ge", "ftz.f16|ftz.f16x2|bf16x2"),
        *spellings("set", "lt", "u32|s32|f32", "s16|u32|s64|f32|f64"),
        *spellings(
            "set", "neu|ge", "ftz.u32.f32|ftz.f32.f32|f16.f16|f16.f32|bf16.f32|u16.f16|s32.f16|u32.bf16"
        ),
        *spellings("set", "eq|gtu", "f16x2.f16x2|ftz.f16x2.f16x2|u32.f16x2|bf16x2.bf16x2|s32.bf16x2"),
        *spellings("set", "le", "and|or|xor", "u32.s32|f32.f32|f16x2.f16x2"),
        *spellings("setp", "gt", "and|or|xor", "f16|f16x2"),
    ]
    yield from map(_comparison, plain)
    for form in spellings("setp", "lt", "|and|or|xor", "s32|f32"):
        yield _comparison(form, both=True)
    for form in spellings("setp", "ne", "and|or|xor", "u64|f64"):
        yield _comparison(form, negated=True)
    for name in (*UNTYPED, *INTEGERS, "f32", "f64"):
        yield instruction(f"selp.{name}", name, [name, name, "pred"], lambda a, b, c: a if c else b, 128)
    yield from map(_select_by_sign, spellings("slct", "b16|u32|s64|f32|f64", "s32"))
    yield from map(_select_by_sign, spellings("slct", "|ftz", "b32", "f32"))
    for name in ("f32", "f64"):
        for test, meaning in PROPERTIES.items():
            yield instruction(f"testp.{test}.{name}", "pred", [name], partial(meaning, FORMATS[name]))
