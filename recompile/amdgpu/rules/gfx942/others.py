"""The shorter rules from gfx90a to gfx942."""

from __future__ import annotations

from fatpack.recompile.amdgpu.isa.hardware_registers import check_shared
from fatpack.recompile.amdgpu.isa.instruction import Instruction, UnsupportedError
from fatpack.recompile.amdgpu.rules.dots import arrange_halves
from fatpack.recompile.amdgpu.rules.memory import NOT_SCRATCH, buffer_to_scratch
from fatpack.recompile.amdgpu.rules.rule import Rule, Setting

_SHARED_BITS = {"MODE": 32, "TRAPSTS": 9, "SH_MEM_BASES": 32}


def _scratch_without_buffer(each: Instruction, setting: Setting) -> list[str] | None:
    _refuse_loads_into_lds(each, setting)
    return None if NOT_SCRATCH in each.notes else buffer_to_scratch(each, setting, is_gcn=True)


def _arrange_dot_factors(each: Instruction, setting: Setting) -> list[str]:
    lines, plain = arrange_halves(each, is_gcn=True)
    return [*lines, plain.text]


def _check_hardware_register(each: Instruction, setting: Setting) -> None:
    check_shared(each, _SHARED_BITS, "gfx942")


def _refuse_loads_into_lds(each: Instruction, setting: Setting) -> None:
    if "lds" in each.modifiers:
        raise UnsupportedError.at(each, "there is no rule for loads straight into LDS")


SCRATCH_WITHOUT_BUFFER = Rule(r"t?buffer_(load|store|atomic)_.*", _scratch_without_buffer)
ARRANGE_DOT_FACTORS = Rule(r"v_dot\d_[iu]32_.*", _arrange_dot_factors)
CHECK_GFX942_REGISTER = Rule(r"s_(get|set)reg_.*", _check_hardware_register)
REFUSE_LOADS_INTO_LDS = Rule(r"(global|scratch)_load_.*", _refuse_loads_into_lds)
