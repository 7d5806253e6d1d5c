"""Vector arithmetic that the destination lacks or gets wrong. On gfx8, every addition writes a carry."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from fatpack.recompile.amdgpu.isa.instruction import Instruction, UnsupportedError, instruction, spell
from fatpack.recompile.amdgpu.isa.operands import operand
from fatpack.recompile.amdgpu.isa.registers import VGPRS
from fatpack.recompile.amdgpu.rules.rule import (
    LANE_MASK,
    SGPR,
    VGPR_A,
    VGPR_B,
    VGPR_PAIR,
    Note,
    Setting,
    rule,
)
from fatpack.recompile.amdgpu.rules.sdwa import expand_sdwa
from fatpack.recompile.amdgpu.rules.sequences import (
    apply_sign,
    bits_of_half,
    refuse_lane_selection,
    without_literal,
)

_ADD, _OR = f"v_add_u32_e64 {{0}}, {{{LANE_MASK}}}, {{1}}, {{2}}", "v_or_b32_e64 {0}, {1}, {2}"
_SHIFT = "v_lshlrev_b32_e64 {0}, {2}, {1}"
_STEPS = {
    "v_add3_u32": (_ADD, _ADD),
    "v_add_lshl_u32": (_ADD, _SHIFT),
    "v_lshl_add_u32": (_SHIFT, _ADD),
    "v_lshl_or_b32": (_SHIFT, _OR),
    "v_and_or_b32": ("v_and_b32_e64 {0}, {1}, {2}", _OR),
    "v_or3_b32": (_OR, _OR),
    "v_xad_u32": ("v_xor_b32_e64 {0}, {1}, {2}", _ADD),
}
_CARRYLESS, _TRIGONOMETRIC = r"v_(add|sub|subrev)_[iu]32", r"v_(sin|cos)_f\d\d"
F32_EXTREME = r"v_(min3?|max3?|med3)_f32"
_SMALLEST, _LARGEST = 0x8000_0000, 0x7FFF_FFFF
_LARGEST_ANGLE = 0x43800000  # 256 turns.


def _saturate(each: Instruction) -> Iterator[str]:
    """gfx8 saturates only unsigned sums, so the second operand is first limited to what cannot overflow."""
    (result, a, b), adds = each.operands, "add" in each.name
    for bound, extreme, limit in zip((VGPR_A, VGPR_B), ("min", "max"), (_SMALLEST, _LARGEST), strict=True):
        yield f"v_{extreme}_i32_e64 {bound}, {a}, {0 if adds else -1}"
        yield f"s_mov_b32 {SGPR}, {limit:#x}"
        yield f"v_{'sub' if adds else 'subrev'}_u32_e64 {bound}, {LANE_MASK}, {SGPR}, {bound}"
    yield f"v_med3_i32 {VGPR_A}, {b}, {VGPR_A}, {VGPR_B}"
    yield f"v_{'add' if adds else 'sub'}_u32_e64 {result}, {LANE_MASK}, {a}, {VGPR_A}"


@rule(rf"{_CARRYLESS}(_.*)?")
def discard_carry(each: Instruction, setting: Setting) -> list[str]:
    if each.name.endswith("i32") and each.modifiers:
        return list(_saturate(each))
    name, (result, *sources) = each.name.replace("i32", "u32"), each.operands
    if each.form in ("dpp", "sdwa"):  # These can name only VCC.
        add = spell(name, (result, "vcc", *sources), each.modifiers, each.form)
        lines = _with_vector_sources(instruction(add), add) if each.form == "sdwa" else [add]
        return [f"s_mov_b64 {LANE_MASK}, vcc", *lines, f"s_mov_b64 vcc, {LANE_MASK}"]
    lines, sources = without_literal(sources)
    return [*lines, spell(name, (result, LANE_MASK, *sources), each.modifiers, "e64")]


@rule("|".join(_STEPS))
def two_steps(each: Instruction, setting: Setting) -> list[str]:
    if each.modifiers:
        raise UnsupportedError.at(each, "two steps would saturate differently")
    result, a, b, c = each.operands
    first, second = _STEPS[each.name]
    between = VGPR_A if result == c else result
    return [first.format(between, a, b), second.format(result, between, c)]


@rule(r"v_swap_b32")
def swap_by_xor(each: Instruction, setting: Setting) -> list[str]:
    a, b = each.operands
    return [] if a == b else [f"v_xor_b32_e32 {to}, {a}, {b}" for to in (a, b, a)]


def _with_vector_sources(each: Instruction, text: str) -> list[str]:
    """`text` is the instruction under its new name."""
    lines, operands = [], list(each.operands)
    first = len(operands) - each.opcode.reads_lane_mask - sum(it.startswith("src") for it in each.modifiers)
    for at, copy in zip(range(first, len(operands)), (VGPR_A, VGPR_B), strict=False):
        before, value, after = operands[at].parts
        if not value.is_vgpr:
            is_half = each.name.endswith("16")
            lines.append(f"v_mov_b32_e32 {copy}, {bits_of_half(each, value) if is_half else value}")
            operands[at] = operand(f"{before}{copy}{after}")
    return [*lines, spell(text.partition(" ")[0], operands, each.modifiers)]


@rule(rf"(?!{_CARRYLESS}|{F32_EXTREME}|{_TRIGONOMETRIC}).*_sdwa")
def restrict_sdwa(each: Instruction, setting: Setting) -> Sequence[str]:
    """On gfx8 its sources are VGPRs, and a comparison's result is VCC."""
    if each.name.startswith("v_cmpx_"):  # EXEC changes last, so that a borrowed VGPR can be put back first.
        compare = instruction(each.text.replace("v_cmpx_", "v_cmp_"))
        return [*expand_sdwa.apply(compare, setting), f"s_mov_b64 exec, {each.operands[0]}"]
    if each.name.startswith("v_cmp_"):
        return expand_sdwa.apply(each, setting)
    return _with_vector_sources(each, f"{setting.rename(each)}_sdwa")


@rule(rf"{F32_EXTREME}.*")
def flush_extreme(each: Instruction, setting: Setting) -> Sequence[str]:
    """gfx8 ignores the denormal mode in these, and a multiplication does not."""
    if Note.MAY_FLUSH not in each.notes:
        return _with_vector_sources(each, each.text) if each.form == "sdwa" else [each.text]
    refuse_lane_selection(each)
    return [each.text, f"v_mul_f32_e32 {each.operands[0]}, 1.0, {each.operands[0]}"]


@rule(rf"{_TRIGONOMETRIC}.*")
def reduce_angle(each: Instruction, setting: Setting) -> list[str]:
    """TrigReducedRange: beyond 256 turns gfx8 gives up. Whole turns can be taken away exactly."""
    refuse_lane_selection(each)
    (result, angle), kind = each.operands, each.name[-3:]
    limit = _LARGEST_ANGLE if kind == "f32" else int(bits_of_half(each, operand("256.0")), 0)
    before, value, _ = angle.parts
    bits = value if kind == "f32" else bits_of_half(each, value)
    return [
        f"v_mov_b32_e32 {VGPR_A}, {bits}",
        *apply_sign(VGPR_A, before, 1 << int(kind[1:]) - 1),
        f"s_mov_b32 {SGPR}, {limit:#x}",
        f"v_cmp_gt_{kind}_e64 {LANE_MASK}, |{VGPR_A}|, {SGPR}",
        f"v_trunc_{kind}_e32 {VGPR_B}, {VGPR_A}",
        f"v_sub_{kind}_e32 {VGPR_B}, {VGPR_A}, {VGPR_B}",
        f"v_cndmask_b32_e64 {VGPR_A}, {VGPR_A}, {VGPR_B}, {LANE_MASK}",
        spell(each.name, (result, VGPR_A), each.modifiers, "e64"),
    ]


@rule(r"v_fmac_f32_.*")
def name_the_addend(each: Instruction, setting: Setting) -> list[str]:
    refuse_lane_selection(each)
    lines, operands = without_literal(each.operands)
    return [*lines, spell("v_fma_f32", (*operands, operands[0]), each.modifiers)]


@rule(r"v_xnor_b32_.*")
def invert_xor(each: Instruction, setting: Setting) -> list[str]:
    refuse_lane_selection(each)
    result = each.operands[0]
    return [spell("v_xor_b32", each.operands, form=each.form), f"v_not_b32_e32 {result}, {result}"]


@rule(r"v_cmpx?_[ft]_.*")
def constant_comparison(each: Instruction, setting: Setting) -> list[str]:
    refuse_lane_selection(each)
    kind, outcome, _ = each.name.removeprefix("v_").split("_")
    name = f"v_{kind}_{'eq' if outcome == 't' else 'ne'}_u32"
    return [spell(name, (*each.operands[:-2], "0", "0"), form="e64")]


def has_overlap(each: Instruction) -> bool:
    """MADIntraFwdBug: on gfx11.0 the result of a 64-bit multiply-add may not overlap a source."""
    return each.name in ("v_mad_u64_u32", "v_mad_i64_i32") and bool(each.reads & each.writes & VGPRS)


@rule(r"v_mad_(u64_u32|i64_i32)")
def separate_multiply_add(each: Instruction, setting: Setting) -> list[str] | None:
    if not has_overlap(each):
        return None
    result, carry, *sources = each.operands
    overlapping = {source for source in sources if source.registers & result.registers}
    if len(overlapping) == 1 and sources[-1] not in overlapping:
        moved = [VGPR_A if source in overlapping else source for source in sources]
        copy = f"v_mov_b32_e32 {VGPR_A}, {overlapping.pop()}"
        return [copy, spell(each.name, (result, carry, *moved), each.modifiers)]
    moves = (f"v_mov_b32_e32 {to}, {word}" for to, word in zip(result.words, VGPR_PAIR.words, strict=True))
    return [spell(each.name, (VGPR_PAIR, carry, *sources), each.modifiers), *moves]
