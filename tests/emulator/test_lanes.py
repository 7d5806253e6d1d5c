"""EXEC, and operations across lanes."""

import pytest

from tests.emulator.harness import GFX11, TARGETS, execute

KEPT, LANES = 99, list(range(100, 164))
ALL = "row_mask:0xf bank_mask:0xf"
ODD_OFF = "s_mov_b32 exec_lo, 0x55555555; s_mov_b32 exec_hi, 0x55555555;"
WAIT = "; s_waitcnt lgkmcnt(0)"
ZERO = object()

# The instructions, and the lane of v1 that each lane of v0 gets. None: it keeps its value.
MOVES = {
    f"v_mov_b32_dpp v0, v1 quad_perm:[1,0,3,3] {ALL}": lambda n: n & ~3 | (1, 0, 3, 3)[n % 4],
    f"v_mov_b32_dpp v0, v1 row_shl:3 {ALL}": lambda n: n + 3 if n % 16 < 13 else None,
    f"v_mov_b32_dpp v0, v1 row_shr:1 {ALL} bound_ctrl:1": lambda n: n - 1 if n % 16 else ZERO,
    f"v_mov_b32_dpp v0, v1 row_ror:1 {ALL}": lambda n: n - 1 if n % 16 else n + 15,
    f"v_mov_b32_dpp v0, v1 row_mirror {ALL}": lambda n: n // 16 * 16 + 15 - n % 16,
    f"v_mov_b32_dpp v0, v1 row_half_mirror {ALL}": lambda n: n // 8 * 8 + 7 - n % 8,
    f"v_mov_b32_dpp v0, v1 row_xmask:5 {ALL}": lambda n: n ^ 5,
    "v_mov_b32_dpp v0, v1 row_share:2 row_mask:0xa bank_mask:0x1": lambda n: (
        n & ~15 | 2 if 16 <= n % 32 < 20 else None
    ),
    f"{ODD_OFF} v_mov_b32_dpp v0, v1 row_xmask:1 {ALL}": lambda n: None,
    f"{ODD_OFF} v_mov_b32_dpp v0, v1 row_xmask:1 {ALL} fi:1": lambda n: None if n % 2 else n + 1,
    "v_mov_b32_dpp v0, v1 dpp8:[7,6,5,4,3,2,1,0]": lambda n: n ^ 7,
    f"{ODD_OFF} v_mov_b32_dpp v0, v1 dpp8:[7,6,5,4,3,2,1,0]": lambda n: None if n % 2 else ZERO,
    "s_mov_b32 s4, 0x76543201; v_permlane16_b32 v0, v1, s4, 0": lambda n: (
        n & ~15 | (1, 0, 2, 3, 4, 5, 6, 7, *[0] * 8)[n % 16]
    ),
    "v_permlanex16_b32 v0, v1, -1, -1": lambda n: n ^ 16 | 15,
    f"{ODD_OFF} v_permlane16_b32 v0, v1, -1, -1": lambda n: None,
    f"{ODD_OFF} v_permlane16_b32 v0, v1, -1, -1 op_sel:[1,0]": lambda n: None if n % 2 else n | 15,
    f"{ODD_OFF} v_permlane16_b32 v0, v1, -1, -1 op_sel:[0,1]": lambda n: None if n % 2 else ZERO,
    f"ds_swizzle_b32 v0, v1 offset:swizzle(SWAP,4){WAIT}": lambda n: n ^ 4,
    f"ds_swizzle_b32 v0, v1 offset:swizzle(BROADCAST,8,3){WAIT}": lambda n: n & ~7 | 3,
    f"ds_swizzle_b32 v0, v1 offset:swizzle(QUAD_PERM,3,2,1,0){WAIT}": lambda n: n ^ 3,
    f"ds_swizzle_b32 v0, v1 offset:swizzle(ROTATE,0,1){WAIT}": lambda n: n & 32 | (n + 1) % 32,
    f"ds_bpermute_b32 v0, v31, v1 offset:8{WAIT}": lambda n: n & 32 | (n + 2) % 32,
    f"ds_permute_b32 v0, v31, v1 offset:8{WAIT}": lambda n: n & 32 | (n - 2) % 32,
    f"{ODD_OFF} ds_bpermute_b32 v0, v31, v1 offset:4{WAIT}": lambda n: None if n % 2 else ZERO,
    "s_mov_b32 exec_lo, 0xc0; v_readfirstlane_b32 s4, v1; s_mov_b64 exec, -1; v_mov_b32 v0, s4": lambda n: 6,
    "s_mov_b64 exec, 0; v_readlane_b32 s4, v1, 9; v_writelane_b32 v0, s4, 3": lambda n: 9 if n == 3 else None,
    "v_cmpx_gt_u32 20, v31; v_mov_b32 v0, v1": lambda n: n if n < 5 else None,
    "v_mbcnt_lo_u32_b32 v0, -1, 100; v_mbcnt_hi_u32_b32 v0, -1, v0": lambda n: n,
}


@pytest.mark.quick_share(37)
@pytest.mark.parametrize("lanes", [32, 64])
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("body", MOVES)
def test_move(body, target, lanes):
    origins = map(MOVES[body], range(lanes))
    expected = [KEPT if origin is None else 0 if origin is ZERO else LANES[origin] for origin in origins]
    assert execute(target, body, KEPT, LANES, lanes=lanes)[0].tolist() == expected


def test_permlane64_swaps_the_halves_of_a_wave_of_64():
    body = "v_permlane64_b32 v0, v1"
    assert execute(GFX11, body, KEPT, LANES, lanes=64)[0].tolist() == LANES[32:] + LANES[:32]
    assert set(execute(GFX11, body, KEPT, LANES)[0]) == {KEPT}


@pytest.mark.parametrize("target", TARGETS)
def test_a_comparison_clears_inactive_lanes_and_cmpx_leaves_vcc_alone(target):
    body = f"{ODD_OFF} v_cmp_eq_u32 vcc_lo, v1, v1; v_cmpx_eq_u32 0, v31; v_mov_b32 v0, vcc_lo"
    assert execute(target, body)[0, :2].tolist() == [0x5555_5555, 0]
