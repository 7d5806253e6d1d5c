"""VOPD, which issues two operations at once. Neither sees the other's result."""

from __future__ import annotations

from fatpack.recompile.amdgpu.isa.instruction import DUAL_SEPARATOR, Instruction, instruction, noted, spell
from fatpack.recompile.amdgpu.rules.gfx12.extremes import pass_on_signalling_nans
from fatpack.recompile.amdgpu.rules.gfx12.others import name_the_accumulator
from fatpack.recompile.amdgpu.rules.rule import Rule, Setting, vgpr_temporary

_OLD_VALUE = vgpr_temporary("old")


def _convert(each: Instruction, setting: Setting) -> list[str]:
    x, y = map(instruction, each.text.split(DUAL_SEPARATOR))
    if not each.notes:
        return [DUAL_SEPARATOR.join(spell(setting.rename(it.name), it.operands) for it in (x, y))]
    lines = []
    if x.writes & y.reads:
        lines = [f"v_mov_b32_e32 {_OLD_VALUE}, {x.operands[0]}"]
        y = instruction(spell(y.name, (_OLD_VALUE if it == x.operands[0] else it for it in y.operands)))
    for half, first in ((x, 0), (y, len(x.operands))):
        doubts = (at for at in range(len(half.operands)) if first + at in each.notes)
        lines += _alone(noted(half, *doubts), setting)
    return lines


def _alone(half: Instruction, setting: Setting) -> list[str]:
    name = half.name.replace("dual_", "")
    if "dot2acc" in name:
        return name_the_accumulator(instruction(spell(name, half.operands)), setting)
    operands = (*half.operands, "vcc_lo") if "cndmask" in name else half.operands
    return pass_on_signalling_nans(half, setting) or [spell(setting.rename(name), operands)]


CONVERT_DUAL = Rule(r"v_dual_.*", _convert)
