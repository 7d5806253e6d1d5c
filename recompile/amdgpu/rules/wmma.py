"""WMMA, whose operands lie differently on gfx12.

On gfx11 both halves of the wave hold all of each factor, and on gfx12 each holds half of every row. The
result's register r has rows 2r and 2r + 1 on gfx11, and r and r + 8 on gfx12. Reordering the rows of the
first factor makes the two agree, so the accumulators stay where they are.
"""

from __future__ import annotations

from collections.abc import Iterator

from fatpack.recompile.amdgpu.isa.instruction import Instruction, UnsupportedError, spell
from fatpack.recompile.amdgpu.isa.operands import Operand, temporary
from fatpack.recompile.amdgpu.rules.rule import LANE_MASK, SGPR, Setting, rule

_UPPER_LANES = 0xFFFF0000
_EVEN_ROWS, _ODD_ROWS = 0xECA86420, 0xFDB97531  # For v_permlane16_b32.
_JOIN_HALVES = (0x05040100, 0x07060302)  # For v_perm_b32: the low halves of two registers, and the high.
_PACKED = temporary("v", "packed", 4)


@rule(r"v_wmma_.*")
def rearrange_matrices(each: Instruction, setting: Setting) -> list[str]:
    if setting.wave_size != 32:
        raise UnsupportedError.at(each, "only wave32 matrices are rearranged for gfx12")
    modifiers = [it for it in each.modifiers if not it.startswith("op_sel:")]
    if modifiers and not each.name.startswith("v_wmma_i32"):
        raise UnsupportedError.at(each, "its modifiers may mean something else on gfx12")
    result, first, second, addend = each.operands
    width = len(first.words) // 2
    a, b = (temporary("v", name, width) for name in "ab")
    lines = [f"s_mov_b32 {LANE_MASK}, {_UPPER_LANES:#x}", f"s_mov_b32 {SGPR}, {_EVEN_ROWS:#x}"]
    lines += [*_keep_own_half(a, first), *_keep_own_half(b, second)]
    lines += [f"v_permlane16_b32 {a.words[at]}, {a.words[at]}, {SGPR}, {_ODD_ROWS:#x}" for at in range(width)]
    if not each.name.startswith(("v_wmma_f16", "v_wmma_bf16")):
        return [*lines, spell(each.name, (result, a, b, addend), modifiers)]

    # A 16-bit result has half of each of eight registers on gfx11, and four whole ones on gfx12.
    half, addends = each.flags("op_sel")[2], addend.words
    if not addends and addend != "0":
        raise UnsupportedError.at(each, "the inline constant may mean something else on gfx12")
    for at, (low, high) in enumerate(zip(addends[::2], addends[1::2], strict=True)):
        lines.append(f"v_perm_b32 {_PACKED.words[at]}, {high}, {low}, {_JOIN_HALVES[half]:#x}")
    lines.append(spell(each.name, (_PACKED, a, b, _PACKED if addends else addend)))
    for at, register in enumerate(result.words):
        lines.append(f"v_mov_b16_e64 {register}.{'lh'[half]}, {_PACKED.words[at // 2]}.{'lh'[at % 2]}")
    return lines


def _keep_own_half(into: Operand, factor: Operand) -> Iterator[str]:
    """The halves of the wave take turns along a row, by up to two registers."""
    registers = factor.words
    run = min(len(registers) // 2, 2)
    for at in range(len(registers) // 2):
        lower = at + at // run * run
        yield f"v_cndmask_b32_e64 {into.words[at]}, {registers[lower]}, {registers[lower + run]}, {LANE_MASK}"
