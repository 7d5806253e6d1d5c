"""What is proven about registers holds in every lane, however the branches and loops divide the wave."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.translation.harness import Program, assert_same, listing

REGISTERS = st.sampled_from(["v1", "v2", "v3"])
FLOATS = ("v_add_f32 {}, {}, {}", "v_max_f32 {}, {}, {}", "v_mov_b32 {}, {}", "v_xor_b32 {}, v7, {}")
ALIGN = "v_and_b32 v30, -16, v30"  # It was, but the harness has changed EXEC since.
# All but the last leave a multiple of 16 where there was one.
ADDRESSES = (
    "v_mov_b32 {}, v30",
    "v_mov_b32 {}, {}",
    "v_or_b32 {}, {}, {}",
    "v_and_b32 {}, {}, {}",
    "v_cndmask_b32 {}, {}, {}, vcc",
    "v_or_b32 {}, 2, {}",
)


def programs(operations):
    """Nested lists: an instruction, or a kind of control flow with its bodies."""
    leaf = st.builds(str.format, st.sampled_from(operations), REGISTERS, REGISTERS, REGISTERS)
    kinds = st.sampled_from(["if", "else", "loop", "cmpx"])
    return st.recursive(
        st.lists(leaf, min_size=1, max_size=3),
        lambda inner: st.lists(leaf | st.tuples(kinds, inner, inner), min_size=1, max_size=3),
        max_leaves=8,
    )


def render(items, lanes, numbers):
    """As compilers lay divergent code out. Each construct has its own SGPRs, and tests bits of the lane."""
    b, everyone, flag = (f"b{lanes}", "exec", "vcc") if lanes == 64 else ("b32", "exec_lo", "vcc_lo")
    for item in items:
        if isinstance(item, str):
            yield item
            continue
        (kind, first, second), number = item, next(numbers)
        low = 20 + 4 * number
        mask, counter = f"s[{low}:{low + 1}]" if lanes == 64 else f"s{low}", f"v{32 + number}"
        yield f"v_bfe_u32 {counter}, v31, {2 + number % 4}, 2"
        if kind == "loop":
            yield f"s_mov_{b} {mask}, 0; loop{number}:"
            yield from render(first, lanes, numbers)
            yield f"v_cmp_eq_u32 {flag}, 0, {counter}; v_lshrrev_b32 {counter}, 1, {counter}"
            yield f"s_or_{b} {mask}, {flag}, {mask}; s_andn2_{b} {everyone}, {everyone}, {mask}"
            yield f"s_cbranch_execnz loop{number}"
        else:
            by_compare = f"s_mov_{b} {mask}, {everyone}; v_cmpx_gt_u32 {'vcc, ' * (lanes == 64)}2, {counter}"
            by_mask = f"v_cmp_gt_u32 {flag}, 2, {counter}; s_and_saveexec_{b} {mask}, {flag}"
            yield by_compare if kind == "cmpx" else by_mask
            yield from [f"s_xor_{b} {mask}, {everyone}, {mask}"] * (kind == "else")
            yield from render(first, lanes, numbers)
            if kind == "else":
                yield f"s_andn2_saveexec_{b} {mask}, {mask}"
                yield from render(second, lanes, numbers)
        yield f"s_or_{b} {everyone}, {everyone}, {mask}"


def text_of(items, lanes):
    return "; ".join(render(items, lanes, itertools.count()))


@settings(max_examples=25, deadline=None)
@given(programs(FLOATS))
def test_a_signalling_nan_in_any_lane_is_passed_on(items):
    body = f"v_add_f32 v1, v1, v4; v_add_f32 v2, v2, v4; {text_of(items, 32)}; v_min3_f32 v0, v1, v2, v3"
    assert_same(Program(body, source="gfx1100"), "gfx1200", judge_hazards=False)


@settings(max_examples=25, deadline=None)
@given(programs(ADDRESSES))
def test_a_misaligned_address_in_any_lane_takes_the_slow_path(items):
    start = f"{ALIGN}; v_mov_b32 v1, v30; v_mov_b32 v2, v30; v_mov_b32 v3, v30"
    program = Program(
        f"s_mov_b64 exec, -1; {start}; {text_of(items, 64)}; ds_read_b32 v0, v1", source="gfx900"
    )
    assert_same(program, "gfx803", seeds=[0], judge_hazards=False)


@pytest.mark.parametrize("kind", ["if", "else", "loop", "cmpx"])
def test_a_fact_outlasts_a_branch_inside_a_branch(kind):
    inner = (kind, ["v_or_b32 v1, v1, v30"], ["v_mov_b32 v1, 16"])
    body = text_of([("if", [ALIGN, "v_mov_b32 v1, v30", inner, "ds_read_b128 v[4:7], v1"], [])], 64)
    text = listing(assert_same(Program(body, source="gfx900"), "gfx803"))
    assert "s_cbranch_vccz" not in text.partition("ds_read_b128 v[4:7]")[0]
