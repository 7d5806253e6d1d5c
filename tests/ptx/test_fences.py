"""A load stays on its side of a barrier, and after one it does not use the scalar cache."""

import pytest

from fatpack.recompile.toolchain import fences, llvm
from tests.equipment.counting import mnemonics
from tests.equipment.ptx import compile_ptx
from tests.ptx.samples import HEADER, kernel, results

# The later warps pass on what the first word was before the barrier, and the first thread then changes it.
READ_BEFORE = """ld.param.u64 %rd1, [out]; ld.global.u32 %r1, [%rd1]; bar.sync 0;
    setp.lt.u32 %p0, %r0, 64; @%p0 bra low; mad.wide.u32 %rd2, %r0, 4, %rd1; st.global.u32 [%rd2], %r1;
    low: setp.eq.u32 %p1, %r0, 0; @%p1 st.global.u32 [%rd1], 5; ret;"""
RIGHT = [5] + [0] * 127


def computed(gpu):
    return results(compile_ptx(HEADER + kernel(READ_BEFORE), gpu).image, threads=len(RIGHT))


@pytest.mark.parametrize("has_amds_llvm", [True, False])
@pytest.mark.parametrize("gpu", ["gfx90a", "gfx1201"])
def test_a_load_does_not_sink_past_a_barrier(gpu, has_amds_llvm, monkeypatch):
    monkeypatch.setattr(llvm, "is_installed", lambda: has_amds_llvm)
    assert computed(gpu) == RIGHT


def test_llvm_alone_still_sinks_it(monkeypatch):
    monkeypatch.setattr(fences, "has_any", lambda _: False)
    monkeypatch.setattr(fences, "without_stale_loads", lambda module: module)
    assert computed("gfx1201") != RIGHT


def vector_loads(before):
    """The emulator has no caches, so the instructions are the evidence."""
    body = f"ld.param.u64 %rd1, [out]; {before} ld.global.u32 %r1, [%rd1+512];"
    return mnemonics(compile_ptx(HEADER + kernel(body)).image)["global_load_b32"]


@pytest.mark.parametrize("has_amds_llvm", [True, False])
@pytest.mark.parametrize("acquire", ["bar.sync 0;", "membar.gl;"])
def test_what_another_wave_may_have_stored_is_not_read_through_the_scalar_cache(
    acquire, has_amds_llvm, monkeypatch
):
    monkeypatch.setattr(llvm, "is_installed", lambda: has_amds_llvm)
    assert (vector_loads(""), vector_loads(acquire)) == (0, 1)
    monkeypatch.setattr(fences, "without_stale_loads", lambda module: module)
    assert vector_loads(acquire) == 0


@pytest.mark.parametrize(("ordering", "count"), [("acquire", 1), ("seq_cst", 1), ("monotonic", 0)])
def test_an_atomic_in_bitcode_may_acquire(ordering, count):
    module = f"""target triple = "amdgcn-amd-amdhsa"
        @lock = internal addrspace(3) global i32 poison
        @in = protected addrspace(1) externally_initialized global i32 0
        define amdgpu_kernel void @k(ptr addrspace(1) %out) {{
            %old = atomicrmw xchg ptr addrspace(3) @lock, i32 1 syncscope("workgroup") {ordering}
            %value = load i32, ptr addrspace(1) @in
            store i32 %value, ptr addrspace(1) %out
            ret void }}"""
    relocatable, _ = llvm.compile_ir(module, "gfx1100", "")
    assert mnemonics(relocatable)["global_load_b32"] == count
