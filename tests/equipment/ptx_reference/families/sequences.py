"""One instruction on the result of another, where merging the two would lose a rounding or a flush."""

from tests.equipment.ptx_reference.case import INPUTS, Case, each_row
from tests.equipment.ptx_reference.expectations import AnyNan, Unspecified
from tests.equipment.ptx_reference.families.conversions import conversion
from tests.equipment.ptx_reference.families.floats import operation
from tests.equipment.ptx_reference.types import register

PAIRS = [
    *((f"mul.rn.{name}", f"add.rn.{name}") for name in ("f16", "bf16", "f32", "ftz.f32", "f64")),
    *(("mul.rn.f32", f"{opcode}.ftz.f32") for opcode in ("add.rn", "max", "abs", "neg", "sqrt.rn")),
    *((f"{opcode}.f32", "mul.rn.ftz.f32") for opcode in ("neg", "abs", "copysign", "add.rn", "min")),
    *((f"{opcode}.ftz.f32", "add.rn.f32") for opcode in ("neg", "abs", "mul.rn", "min")),
    *((f"{opcode}.f32", "cvt.rn.f16.f32") for opcode in ("mul.rn", "mul.rn.ftz", "fma.rn", "fma.rn.ftz")),
    *((f"{opcode}.f32", "cvt.rn.bf16.f32") for opcode in ("mul.rn", "fma.rn.ftz")),
    *(("cvt.f32.f16", f"{opcode}.f32") for opcode in ("fma.rn", "fma.rn.ftz", "mul.rn.ftz", "max")),
    *(("cvt.f32.bf16", f"{opcode}.f32") for opcode in ("mul.rn", "abs.ftz", "max", "min.ftz")),
    *(("cvt.rn.f32.f64", form) for form in ("cvt.rn.f16.f32", "cvt.rn.bf16.f32", "cvt.f64.f32")),
    ("cvt.f32.bf16", "cvt.ftz.f32.f32"),
    ("cvt.f32.bf16", "cvt.rn.ftz.bf16.f32"),
    ("cvt.rn.bf16.f32", "cvt.f32.bf16"),
    ("cvt.rn.f16.f32", "cvt.f32.f16"),
    ("cvt.rn.f32.s32", "cvt.rzi.s32.f32"),
    ("cvt.rzi.s32.f32", "cvt.rn.f32.s32"),
    ("sqrt.rn.f32", "rcp.rn.f32"),
    ("rcp.rn.f32", "mul.rn.f32"),
    ("mul.rn.f32", "cvt.sat.f32.f32"),
    ("fma.rm.f64", "add.rn.f64"),
    ("mul.rn.f64", "fma.rp.f64"),
]


def _sequence(*forms):
    first, second = (conversion(each) if each.startswith("cvt") else operation(each) for each in forms)
    count, inputs = len(first.inputs), first.inputs + second.inputs[1:]

    def meaning(*row):
        ((middle,),) = first.expect([row[:count]])
        if isinstance(middle, AnyNan):
            middle = middle.format.sign - 1
        return second.expect([(middle, *row[count:])])[0] if isinstance(middle, int) else Unspecified()

    body = f""".reg .{register(first.outputs[0])} %v; {forms[0]} %v, {", ".join(INPUTS[:count])};
        {forms[1]} {", ".join(("%d0", "%v", *INPUTS[count : len(inputs)]))};"""
    return Case(" then ".join(forms), forms, body, inputs, second.outputs, each_row(meaning), 384)


def cases():
    return (_sequence(*pair) for pair in PAIRS)
