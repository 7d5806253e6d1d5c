"""The barrier between workgroups, for a GPU on which HIP does not set the global wave sync unit up.

Two words stand for each of that unit's counters: how many waves have arrived, and how many rounds are over.
They are in the image itself, since the place that the runtime offers has moved between its releases. A
GPU runs one cooperative launch at a time, and every round leaves the first word at zero.
"""

from __future__ import annotations

from fatpack.recompile.amdgpu.isa.instruction import Instruction, Reserved
from fatpack.recompile.amdgpu.isa.operands import temporary
from fatpack.recompile.amdgpu.isa.registers import exec_mask
from fatpack.recompile.amdgpu.isa.waits import AWAIT_LOADS, AWAIT_STORES
from fatpack.recompile.amdgpu.rules.rule import LANE_MASK, SGPR_PAIR, Refusal, Setting, rule
from fatpack.recompile.amdgpu.rules.sequences import address_of, keeping_scc

WAVE_SYNC_UNIT = Refusal(r"ds_gws_(?!barrier).*", "HIP does not set the global wave sync unit up on {}")
_PLACE, _ROUND, _VALUE = (temporary("v", name) for name in ("place", "round", "value"))
_ENABLED = temporary("s", "enabled", 0)


@rule(r"ds_gws_barrier")
def barrier_in_memory(each: Instruction, setting: Setting) -> list[str]:
    """The operand, in the first enabled lane, is one less than the number of waves that meet."""
    (others,), enabled, move = each.operands, exec_mask(setting.wave_size), f"s_mov_b{setting.wave_size}"
    is_gcn = setting.destination.is_gcn
    size, kind, add = ("dword", "", "v_add_u32_e32") if is_gcn else ("b32", "_u32", "v_add_nc_u32_e32")
    release = ["buffer_wbl2", AWAIT_LOADS] if is_gcn else [AWAIT_LOADS, AWAIT_STORES]
    acquire = ["buffer_wbinvl1_vol"] if is_gcn else ["buffer_gl1_inv", "buffer_gl0_inv"]

    def read_round(into: str) -> list[str]:
        return [f"global_load_{size} {into}, {_PLACE}, {SGPR_PAIR} offset:4 glc", AWAIT_LOADS]

    return [
        f"{move} {_ENABLED}, {enabled}",
        f"v_mbcnt_lo_u32_b32 {_VALUE}, exec_lo, 0",
        *[f"v_mbcnt_hi_u32_b32 {_VALUE}, exec_hi, {_VALUE}"] * (setting.wave_size == 64),
        f"v_cmp_eq_u32_e64 {LANE_MASK}, 0, {_VALUE}",
        f"{move} {enabled}, {LANE_MASK}",
        *keeping_scc(address_of(Reserved.BARRIERS, SGPR_PAIR, setting.destination)),
        f"v_lshrrev_b32_e64 {_PLACE}, 16, m0",
        f"{add} {_PLACE}, {each.offset % 64}, {_PLACE}",
        f"v_and_b32_e32 {_PLACE}, 63, {_PLACE}",
        f"v_lshlrev_b32_e32 {_PLACE}, 3, {_PLACE}",
        *release,
        *read_round(_ROUND),
        # It wraps to zero for the last wave, which then ends the round.
        f"global_atomic_inc{kind} {_VALUE}, {_PLACE}, {others}, {SGPR_PAIR} glc",
        AWAIT_LOADS,
        f"v_cmp_eq_u32_e64 {LANE_MASK}, {_VALUE}, {others}",
        f"v_cndmask_b32_e64 {_VALUE}, 0, 1, {LANE_MASK}",
        f"global_atomic_add{kind} {_PLACE}, {_VALUE}, {SGPR_PAIR} offset:4",
        "1:",
        "s_sleep 1",
        *read_round(_VALUE),
        f"v_cmp_eq_u32_e64 {LANE_MASK}, {_VALUE}, {_ROUND}",
        f"{move} {enabled}, {LANE_MASK}",
        "s_cbranch_execnz 1b",
        f"{move} {enabled}, {_ENABLED}",
        *acquire,
    ]
