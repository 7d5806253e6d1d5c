"""Between gfx906 and the gfx900 group, which share their encodings and differ in a few instructions."""

from __future__ import annotations

from fatpack.recompile.amdgpu.isa.instruction import Instruction, spell
from fatpack.recompile.amdgpu.isa.operands import refuse_lane_selection, without_literal
from fatpack.recompile.amdgpu.rules import dots, mixed
from fatpack.recompile.amdgpu.rules.half_loads import load_and_insert
from fatpack.recompile.amdgpu.rules.names import renaming
from fatpack.recompile.amdgpu.rules.rule import Rule, Setting

rename = renaming({}, {r".*_format_d16.*": "ECC changes what it does to the register's other half"})


def _name_the_addend(each: Instruction, setting: Setting) -> list[str]:
    refuse_lane_selection(each)
    lines, operands = without_literal(each.operands)
    return [*lines, spell("v_fma_f32", (*operands, operands[0]), each.modifiers)]


def _invert_xor(each: Instruction, setting: Setting) -> list[str]:
    refuse_lane_selection(each)
    result = each.operands[0]
    return [spell("v_xor_b32", each.operands, form=each.form), f"v_not_b32_e32 {result}, {result}"]


def _keep_other_half(each: Instruction, setting: Setting) -> list[str]:
    return load_and_insert(each, lambda plain: [plain.text])


NAME_THE_ADDEND = Rule(r"v_fmac_f32_.*", _name_the_addend)
INVERT_XOR = Rule(r"v_xnor_b32_.*", _invert_xor)
KEEP_OTHER_HALF = Rule(r".*_(load|read)_.*_d16.*", _keep_other_half)

TO_GFX900 = (
    NAME_THE_ADDEND,
    INVERT_XOR,
    mixed.SPLIT_MIXED_PRECISION,
    dots.EXPAND_GCN_DOT,
    dots.EXPAND_GCN_FLOAT_DOT,
)
TO_GFX906 = (mixed.SPLIT_MIXED_PRECISION, KEEP_OTHER_HALF)
