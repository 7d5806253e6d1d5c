"""Short runs of lines that rules and passes share."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from fatpack.recompile.amdgpu.isa.instruction import Reserved
from fatpack.recompile.amdgpu.isa.registers import words_of
from fatpack.recompile.amdgpu.rules.rule import sgpr_temporary, word

SAVED_SCC = sgpr_temporary("saved")
WAIT_FOR_LOADS = "s_waitcnt vmcnt(0) lgkmcnt(0)"


def keeping_scc(lines: Sequence[str]) -> list[str]:
    return [f"s_cselect_b32 {SAVED_SCC}, 1, 0", *lines, f"s_cmp_lg_u32 {SAVED_SCC}, 0"]


def exec_mask(wave_size: int) -> str:
    return "exec_lo" if wave_size == 32 else "exec"


def address_of(place: Reserved, pair: str, rename: Callable[[str], str] = str) -> list[str]:
    """It changes SCC. `rename` gives the destination's names for gfx11's."""
    low, high = words_of(pair) or (word(pair, 0), word(pair, 1))
    is_gfx12 = rename("s_add_u32") != "s_add_u32"
    return [
        f"s_getpc_b64 {pair}",
        *[f"s_sext_i32_i16 {high}, {high}"] * is_gfx12,
        f"{rename('s_add_u32')} {low}, {low}, {place.name}@lo",
        f"{rename('s_addc_u32')} {high}, {high}, {place.name}@hi",
    ]
