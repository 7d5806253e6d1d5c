"""Rules for memory instructions, from gfx10.3 to gfx11. gfx942 reaches scratch as gfx11 does."""

from __future__ import annotations

from fatpack.recompile.amdgpu.isa.instruction import Instruction, UnsupportedError, spell
from fatpack.recompile.amdgpu.isa.operands import number, offset_of, without_literal
from fatpack.recompile.amdgpu.isa.registers import registers_in
from fatpack.recompile.amdgpu.rules.rule import SGPR, VGPR_A, Rule, Setting

NOT_SCRATCH = "not scratch"  # A note on a buffer instruction.
_CACHE_BITS = ("glc", "slc", "dlc")


def _cache_policy(each: Instruction) -> list[str]:
    """On gfx10 dlc makes a load miss L1. On gfx11 glc does that too, and dlc only bypasses the MALL."""
    bits = {bit for bit in _CACHE_BITS if bit in each.modifiers}
    if "dlc" in bits and each.opcode.is_load:
        bits.add("glc")
    return [bit for bit in _CACHE_BITS if bit in bits and bit != "dlc"]


def _convert_cache_policy(each: Instruction, setting: Setting) -> list[str] | None:
    if "lds" in each.modifiers:
        raise UnsupportedError.at(each, "gfx11 cannot load straight into LDS")
    if "dlc" not in each.modifiers:
        return None
    others = [modifier for modifier in each.modifiers if modifier not in _CACHE_BITS]
    return [spell(setting.rename(each.name), each.operands, [*others, *_cache_policy(each)])]


def buffer_to_scratch(each: Instruction, setting: Setting, is_gcn: bool = False) -> list[str]:
    """A buffer's scalar offset counts the bytes of a whole wave, and every scratch offset those of a lane."""
    if unknown := [
        it for it in each.modifiers if it not in ("offen", *_CACHE_BITS) and not it.startswith("offset:")
    ]:
        raise UnsupportedError.at(each, f"a scratch access has no use for {unknown[0]}")
    data, lane_offset, _, wave_offset = each.operands
    offset = offset_of(each)
    shift = setting.wave_size.bit_length() - 1
    if not registers_in(wave_offset) and wave_offset not in ("0", "null"):
        raise UnsupportedError.at(each, "its scalar offset is not a whole number of dwords for each lane")

    lines, vector, scalar = [], lane_offset, "off"
    if registers_in(wave_offset) and lane_offset == "off" and setting.has_free_sgpr:
        # A multiplication, because a shift would change SCC.
        lines, scalar = [f"s_mul_hi_u32 {SGPR}, {wave_offset}, {1 << 32 - shift:#x}"], SGPR
    elif registers_in(wave_offset):
        # One address register, never two: FlatScratchSVSSwizzleBug.
        lines, vector = [f"v_lshrrev_b32_e64 {VGPR_A}, {shift}, {wave_offset}"], VGPR_A
        if lane_offset != "off":
            loading, (addend,) = without_literal([number(offset)]) if is_gcn else ([], [number(offset)])
            lines += [*loading, f"v_add3_u32 {VGPR_A}, {VGPR_A}, {lane_offset}, {addend}"]
            offset = 0
    elif lane_offset != "off" and offset:
        # A buffer address may be negative until its offset is added. A scratch address may not.
        add = "v_add_u32_e32" if is_gcn else "v_add_nc_u32_e32"
        lines, vector, offset = [f"{add} {VGPR_A}, {number(offset)}, {lane_offset}"], VGPR_A, 0

    name = setting.rename(each.name).replace("buffer_", "scratch_")
    operands = (data, vector, scalar) if each.opcode.is_load else (vector, data, scalar)
    return [*lines, spell(name, operands, [f"offset:{offset}" if offset else "", *_cache_policy(each)])]


def _swap_compare_and_data(each: Instruction, setting: Setting) -> list[str]:
    """ds_cmpst takes the value to compare first, and ds_cmpstore the value to store."""
    _refuse_gds(each, setting)
    *leading, compared, stored = each.operands
    return [spell(setting.rename(each.name), (*leading, stored, compared), each.modifiers)]


def _refuse_gds(each: Instruction, setting: Setting) -> None:
    if "gds" in each.modifiers:
        raise UnsupportedError.at(each, "GDS is allocated differently on gfx11")


CONVERT_CACHE_POLICY = Rule(r"(global|flat|scratch)_.*|s_load_.*", _convert_cache_policy)
BUFFER_TO_SCRATCH = Rule(r"buffer_(load|store)_.*", buffer_to_scratch)
SWAP_COMPARE_AND_DATA = Rule(r"ds_cmpst_.*", _swap_compare_and_data)
REFUSE_GDS = Rule(r"ds_(?!cmpst_|gws_).*", _refuse_gds)
