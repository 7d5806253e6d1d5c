"""Minimums and maximums. Given a signalling NaN gfx11 returns it, made quiet, and gfx12 the other operand.

The instruction's notes are the numbers of the operands that may be one.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fatpack.recompile.amdgpu.isa.instruction import Instruction, UnsupportedError, spell
from fatpack.recompile.amdgpu.isa.operands import Operand, operand, temporary
from fatpack.recompile.amdgpu.rules.rule import LANE_MASK, SGPR, SGPR_B, VGPR_A, VGPR_B, Setting, rule
from fatpack.recompile.amdgpu.rules.sequences import bits_of_half, keeping_scc, packed_flags

EXTREME = re.compile(
    r"v_(dual_|(?P<packed>pk_))?(?P<kind>min3?|max3?|med3|minmax|maxmin)_f(?P<bits>16|32|64)"
)
_STEPS = {"min3": ("min", "min"), "max3": ("max", "max"), "minmax": ("min", "max"), "maxmin": ("max", "min")}
_INFINITY_AND_QUIET_BIT = {16: (0x7C00, 0x200), 32: (0x7F80_0000, 0x40_0000)}
_SIGNALLING_NAN = 1  # For v_cmp_class.


class _Source(NamedTuple):
    text: Operand
    may_signal: bool


def _temporary(name: str, bits: int) -> Operand:
    return operand(temporary("v", name, 2 if bits == 64 else 1) + (".l" if bits == 16 else ""))


def _select(result: str, otherwise: str, chosen: str, bits: int) -> list[str]:
    """By the lane mask."""
    if bits == 16:
        return [f"v_cndmask_b16 {result}, {otherwise}, {chosen}, {LANE_MASK}"]
    operands = (operand(it).words for it in (result, otherwise, chosen))
    return [spell("v_cndmask_b32_e64", (*words, LANE_MASK)) for words in zip(*operands, strict=True)]


def _of_two(
    kind: str, bits: int, result: str, sources: Sequence[_Source], modifiers: Sequence[str]
) -> Iterator[str]:
    """The result is written last."""
    form = "" if bits == 64 else "e64"
    doubts = [source.text for source in reversed(sources) if source.may_signal]  # The first one wins.
    so_far, quiet = _temporary("best", bits), _temporary("quiet", bits)
    operands = (so_far if doubts else result, *(it.text for it in sources))
    yield spell(f"v_{kind}_num_f{bits}", operands, modifiers, form)
    for number, doubt in enumerate(doubts, 1):
        yield f"v_cmp_class_f{bits}_e64 {LANE_MASK}, {doubt}, {_SIGNALLING_NAN}"
        yield spell(f"v_max_num_f{bits}", (quiet, doubt, doubt), modifiers, form)
        yield from _select(result if number == len(doubts) else so_far, so_far, quiet, bits)


def _of_three(
    kind: str, bits: int, result: str, sources: Sequence[_Source], modifiers: Sequence[str]
) -> Iterator[str]:
    inner = _temporary("inner", bits)
    first, second = _STEPS[kind]
    yield from _of_two(first, bits, inner, sources[:2], ())
    yield from _of_two(second, bits, result, (_Source(inner, False), sources[2]), modifiers)


def _median(bits: int, result: str, sources: Sequence[_Source], modifiers: Sequence[str]) -> Iterator[str]:
    """With any NaN, it is the minimum."""
    least, median = _temporary("inner", bits), _temporary("best", bits)
    a, b, c = (it.text for it in sources)
    yield from _of_three("min3", bits, least, sources, modifiers)
    yield spell(f"v_med3_num_f{bits}", (median, a, b, c), modifiers)
    for pair, into in (((a, b), median), ((c, c), result)):
        yield spell(f"v_cmp_u_f{bits}_e64", (LANE_MASK, *pair))
        yield from _select(into, median, least, bits)


def _of_pairs(each: Instruction, kind: str, sources: Sequence[_Source]) -> Iterator[str]:
    both, registers = temporary("v", "inner"), []
    for (text, _), copy in zip(sources, (VGPR_A, VGPR_B), strict=True):
        if not text.is_vgpr:
            yield f"v_mov_b32_e32 {copy}, {text if text.registers else bits_of_half(each, text)}"
        registers.append(text if text.is_vgpr else copy)
    for half, (highs, negations) in zip("lh", packed_flags(each), strict=True):
        halves = [
            _Source(operand(f"{'-' * negations[at]}{registers[at]}.{'lh'[highs[at]]}"), source.may_signal)
            for at, source in enumerate(sources)
        ]
        yield from _of_two(kind, 16, f"{both}.{half}", halves, each.result_modifiers)
    yield f"v_mov_b32_e32 {each.operands[0]}, {both}"


def _gather_lanes(each: Instruction, source: _Source) -> tuple[str, _Source]:
    """DPP, as a move of its own."""
    controls = [it for it in each.modifiers if it not in each.result_modifiers and "op_sel" not in it]
    if not {"row_mask:0xf", "bank_mask:0xf", "bound_ctrl:1"} <= set(controls):
        raise UnsupportedError.at(each, "it skips lanes, and gfx12 treats signalling NaNs differently in it")
    before, value, after = source.text.parts
    (register, dot, half), moved = value.partition("."), temporary("v", "moved")
    move = spell("v_mov_b32_e64_dpp", (moved, register), controls)
    return move, _Source(operand(f"{before}{moved}{dot}{half}{after}"), source.may_signal)


def ignoring_nans(name: str) -> str:
    """gfx12's opcode, which does the same unless an operand is a signalling NaN."""
    return name.replace("_f", "_num_f")


@rule(r"v_(pk_)?(min3?|max3?|med3|minmax|maxmin)_f\d\d.*")
def pass_on_signalling_nans(each: Instruction, setting: Setting) -> list[str]:
    match = EXTREME.fullmatch(each.name)
    if match is None or not each.notes:
        return [spell(ignoring_nans(each.name), each.operands, each.modifiers, each.form)]
    kind, bits, result = match["kind"], int(match["bits"]), each.operands[0]
    sources = [_Source(text, at in each.notes) for at, text in enumerate(each.operands)][1:]
    if match["packed"]:
        return list(_of_pairs(each, kind, sources))
    highs = each.flags("op_sel")
    if bits == 16 and any(highs[at] and not it.text.is_vgpr for at, it in enumerate(sources)):
        raise UnsupportedError.at(each, "it selects half of a scalar, which may be a signalling NaN")
    lines = []
    if each.crosses_lanes:
        move, sources[0] = _gather_lanes(each, sources[0])
        lines.append(move)
    if kind == "med3":
        return [*lines, *_median(bits, result, sources, each.result_modifiers)]
    expand = _of_three if kind in _STEPS else _of_two
    return [*lines, *expand(kind, bits, result, sources, each.result_modifiers)]


@rule(r"s_m(in|ax)_f\d\d")
def pass_on_scalar_nans(each: Instruction, setting: Setting) -> list[str]:
    result, *sources = each.operands
    doubts = [it for it in reversed(sources) if it.registers or it.is_literal]  # The first one wins.
    if len(set(sources)) == 1:
        return [spell(ignoring_nans(each.name), each.operands)]
    bits, best = int(each.name[-2:]), temporary("s", "best")
    infinity, quiet_bit = _INFINITY_AND_QUIET_BIT[bits]
    lines = [spell(ignoring_nans(each.name), (best, *sources))]
    for doubt in doubts:
        lines += [
            f"s_mov_b32 {SGPR}, {doubt}",
            f"s_and_b32 {SGPR_B}, {SGPR}, {(1 << bits - 1) - 1:#x}",
            f"s_sub_co_u32 {SGPR_B}, {SGPR_B}, {infinity + 1:#x}",
            f"s_or_b32 {SGPR}, {SGPR}, {quiet_bit:#x}",
            *[f"s_and_b32 {SGPR}, {SGPR}, 0xffff"] * (bits == 16),
            f"s_cmp_lt_u32 {SGPR_B}, {quiet_bit - 1:#x}",
            f"s_cselect_b32 {best}, {SGPR}, {best}",
        ]
    return [*keeping_scc(lines), f"s_mov_b32 {result}, {best}"]
