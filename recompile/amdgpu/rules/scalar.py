"""Rules for hardware registers, messages and hints, from gfx10.3 to gfx11."""

from __future__ import annotations

from fatpack.recompile.amdgpu.isa.hardware_registers import check_shared, field_of
from fatpack.recompile.amdgpu.isa.instruction import Instruction, UnsupportedError
from fatpack.recompile.amdgpu.rules.rule import Rule, Setting

_SHARED_BITS = {"MODE": 24, "TRAPSTS": 9, "SH_MEM_BASES": 32, "SHADER_CYCLES": 32}


def _convert_hardware_register(each: Instruction, setting: Setting) -> list[str] | None:
    register, bits = field_of(each)
    if each.name == "s_setreg_b32" and register.startswith("FLAT_SCR_") and len(bits) == 32:
        return []  # gfx11 sets it up itself.
    check_shared(each, _SHARED_BITS, "gfx11")
    return None


def _read_real_time(each: Instruction, setting: Setting) -> list[str]:
    """The same clock, returned through the same counter."""
    return [f"s_sendmsg_rtn_b64 {each.operands[0]}, sendmsg(MSG_RTN_GET_REALTIME)"]


def _check_message(each: Instruction, setting: Setting) -> None:
    if each.operands != ("sendmsg(MSG_INTERRUPT)",):
        raise UnsupportedError.at(each, "gfx11 numbers its messages differently")


def _drop_hint(each: Instruction, setting: Setting) -> list[str]:
    """The prefetch distance was chosen for the old size of a loop, in 64-byte lines."""
    return []


CONVERT_HARDWARE_REGISTER = Rule(r"s_(get|set)reg_.*", _convert_hardware_register)
READ_REAL_TIME = Rule(r"s_memrealtime", _read_real_time)
CHECK_MESSAGE = Rule(r"s_sendmsg", _check_message)
DROP_PREFETCH_HINT = Rule(r"s_inst_prefetch", _drop_hint)
