"""Rules for hardware registers, messages and hints, from gfx10.3 to gfx11."""

from __future__ import annotations

import re

from fatpack.recompile.amdgpu.instruction import Instruction, UnsupportedError
from fatpack.recompile.amdgpu.rules.rule import Rule, Setting

_HARDWARE_REGISTER = re.compile(r"hwreg\((?:HW_REG_)?(\w+)(?:, (\d+), (\d+))?\)")
# How many low bits of each register mean the same on both generations.
_SHARED_BITS = {"MODE": 24, "TRAPSTS": 9, "SH_MEM_BASES": 32, "SHADER_CYCLES": 32}
_WRITABLE = ("MODE", "TRAPSTS")


def _convert_hardware_register(each: Instruction, setting: Setting) -> list[str] | None:
    is_write = each.name.startswith("s_setreg")
    match = _HARDWARE_REGISTER.search(each.text)
    if match is not None:
        name, end = match[1], int(match[2] or 0) + int(match[3] or 32)
        if each.name == "s_setreg_b32" and name.startswith("FLAT_SCR_") and not match[2]:
            return []  # gfx11 sets it up itself.
        if end <= _SHARED_BITS.get(name, 0) and (name in _WRITABLE or not is_write):
            return None
    raise UnsupportedError.at(each, "these bits of the hardware register may differ on gfx11")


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
