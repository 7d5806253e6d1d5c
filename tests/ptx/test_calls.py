"""Registers keep their values across calls."""

import re

import pytest

from fatpack.recompile.toolchain import llvm, swaps
from tests.equipment import judges, snippet
from tests.equipment.ptx import compile_ptx
from tests.ptx.samples import HEADER, kernel, results

SWAPPING = """.func (.reg .b32 y, .reg .b32 n) inner(.reg .b32 x, .reg .b32 m) {
        .reg .b32 a, b; shr.u32 a, x, 3; shl.b32 b, m, 2; xor.b32 n, m, a; xor.b32 y, x, b; add.u32 y, y, a; }
    .func (.reg .b32 y, .reg .b32 n) outer(.reg .b32 a, .reg .b32 b, .reg .b32 c, .reg .b32 d, .reg .b32 e) {
        .reg .b32 m, k; .reg .pred p; call (y, m), inner, (a, e);
        and.b32 k, c, 2; setp.eq.u32 p, k, 0; @p bra other; activemask.b32 k; membar.cta; bra end;
        other: setp.eq.u32 p, y, 0; vote.ballot.b32 k, p; mad.lo.u32 y, y, 3, k; end: xor.b32 n, m, k; }"""


CALLING = """shl.b32 %r2, %r0, 3; mad.lo.u32 %r3, %r0, 4, 2; add.u32 %r4, %r0, 100;
    call (%r5, %r1), outer, (%r2, %r0, %r3, %r0, %r4);"""
RIGHT = [(it + 100) ^ it ^ 0b1111 for it in range(4)]


def computed(gpu):
    return results(compile_ptx(HEADER + SWAPPING + kernel(CALLING), gpu).image)


@pytest.mark.parametrize("has_amds_llvm", [True, False])
@pytest.mark.parametrize("gpu", ["gfx1030", "gfx1201"])
def test_a_result_is_not_taken_for_the_argument_that_was_in_its_register(gpu, has_amds_llvm, monkeypatch):
    monkeypatch.setattr(llvm, "is_installed", lambda: has_amds_llvm)
    assert computed(gpu) == RIGHT


def test_llvm_alone_still_gets_that_wrong(monkeypatch):
    monkeypatch.setattr(swaps, "has_calls", lambda _: False)
    assert computed("gfx1030") != RIGHT


@pytest.mark.parametrize("gpu", ["gfx900", "gfx942", "gfx1030"])
@pytest.mark.parametrize(
    ("code", "has_swap"), [("v_swap_b32 v201, v3", True), ("v_cvt_f16_i16 v1, v3", False)]
)
def test_a_swap_is_seen_in_its_own_function(gpu, code, has_swap):
    def function(name, code):
        return f".type {name},@function\n{name}: {code}\n.size {name}, .-{name}\n"

    image = snippet.assemble(
        gpu, function("before", "s_nop 0") + function("f", code) + function("after", "s_nop 0")
    )
    heads = [f'define void @"{name}"() #0 {{' for name in ("before", "f", "after")]
    assert swaps.suspects(heads, image) == ({heads[1]} if has_swap else set())


@pytest.mark.parametrize(
    "end",
    ["", "#0", "#1", "#2 comdat", "unnamed_addr comdat align 8", "align 8", "!note !0", 'section ".text.f"'],
)
def test_any_function_can_be_left_unoptimised_and_the_others_stay_as_they_are(end):
    head = f"\n  define void @f(ptr byref(i64) align 8 %x) {end}".rstrip() + " {"
    module = f"""$f = comdat any {head} ret void }}
  define void @g() #0 {{ ret void }}
  attributes #0 = {{ optsize }}
  attributes #1 = {{ alwaysinline "kept"="1" }}
  attributes #2 = {{ optdebug }}
  !0 = !{{}}"""
    read = judges.run("opt-22", "-S", input=swaps.unoptimised(module, [head]))
    assert re.findall(r"Function Attrs: (.*)", read) == ["noinline optnone", "optsize"]
    assert ('"kept"' in read) == (end == "#1")


@pytest.mark.parametrize(
    ("line", "is_call"),
    [
        ("%x = call range(i32 0, 33) i32 @llvm.cttz.i32(i32 %y, i1 true)", False),
        ("call void @f(ptr addrspace(3) @llvm.amdgcn.module.lds)", True),
        ("call void %f(ptr addrspace(3) @llvm.amdgcn.module.lds)", True),
        ('call void asm "", "v"(ptr addrspace(3) @llvm.amdgcn.module.lds)', True),
        ("invoke void @f() to label %a unwind label %b", True),
    ],
)
def test_only_an_intrinsic_is_no_call(line, is_call):
    assert swaps.has_calls(line) == is_call
