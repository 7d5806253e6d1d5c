"""Libraries that embed their bitcode, and each way in which retargeting it could go silently wrong."""

import json
import math
import shutil
import zlib

import pytest

from fatpack.core.target import Target
from fatpack.formats.device.code_object import read_code_object
from fatpack.formats.source import Source
from fatpack.recompile.ir.retarget import retarget_attributes
from fatpack.recompile.toolchain.compiler import bitcode_as_text
from tests.equipment import hip_builds, judges, snippet
from tests.equipment.command import fatpack, problems, report
from tests.equipment.counting import mnemonics
from tests.equipment.hip_builds import COMPILERS, EMBED_ALL
from tests.judges.samples import vendor_images

GPUS = ["gfx803", "gfx906", "gfx90a", "gfx1010", "gfx1100", "gfx1201"]
BEYOND_HIPCC = ["gfx1100", "gfx1201"]  # Debian's device libraries do not know them.
SAME_DENORMALS = "-fno-gpu-flush-denormals-to-zero"  # For gfx803 alone, clang's default differs.
NO_BARRIER = "-DNO_BARRIER"  # Around one, fatpack is more careful than clang: see `fences`.


@pytest.fixture
def revivable(tmp_path):
    def copy(compiler="clang", targets="gfx900 gfx1030", extra="", options=EMBED_ALL):
        return shutil.copy(
            hip_builds.build(compiler, targets, *options, f"-DEXTRA={extra}"), tmp_path / "lib.so"
        )

    return copy


def image_for(library, target):
    (image,) = vendor_images(library, target)
    return image


def read(image):
    return read_code_object(Source.of_bytes("image", image))


def change(library):
    (only,) = json.loads(fatpack("manifest", library))["changes"]
    return only


@pytest.mark.quick_share(3)
@pytest.mark.parametrize("gpu", GPUS)
@pytest.mark.parametrize("compiler", COMPILERS)
def test_the_runtime_dispatches_it_and_it_computes_as_a_native_build(revivable, compiler, gpu):
    library = revivable(compiler)
    assert hip_builds.run(library, gpu, emulated=False)[1] == []
    fatpack("add-target", library, gpu, "--method", "recompile")
    fatpack("verify", library)
    results, (dispatch,) = hip_builds.run(library, gpu)
    assert (dispatch.kernel, dispatch.code_object) == ("mirror", image_for(library, gpu))
    native = "gfx1030" if compiler == "hipcc" and gpu in BEYOND_HIPCC else gpu
    assert results == hip_builds.run(hip_builds.build(compiler, native, SAME_DENORMALS), native)[0]
    assert results[0] == str(7 + hip_builds.COUNT)
    assert list(map(float, results[1:])) == pytest.approx(expected_values(), rel=1e-5, abs=1e-5)


def expected_values():
    return [3 * math.sin(index ^ 63) + math.sqrt(index) for index in range(hip_builds.COUNT)]


@pytest.mark.parametrize("gpu", GPUS)
def test_the_same_compiler_release_gives_the_native_instructions(revivable, gpu):
    library = revivable(options=(*EMBED_ALL, NO_BARRIER))
    fatpack("add-target", library, gpu, "--method", "recompile")
    built = hip_builds.build("clang", gpu, SAME_DENORMALS, NO_BARRIER)
    made, native = (image_for(each, gpu) for each in (library, built))
    assert mnemonics(made) == mnemonics(native)


def test_optimised_bitcode_serves_too(tmp_path):
    library = hip_builds.build_with_optimised_bitcode("gfx1030", tmp_path)
    expected, _ = hip_builds.run(library, "gfx1030")
    fatpack("add-target", library, "gfx1100")
    assert change(library)["method"] == "recompile"
    assert hip_builds.run(library, "gfx1100")[0] == expected


@pytest.mark.parametrize(
    ("gpu", "method"), [("gfx1031", "relabel"), ("gfx906", "recompile"), ("gfx1100", "recompile")]
)
def test_it_beats_every_method_but_an_identical_relabel(revivable, gpu, method):
    assert report("add-target", revivable(), gpu, "-n")["files"][0]["added"][0]["method"] == method


def test_the_donors_processor_and_features_are_gone(revivable):
    """Left alone, they give the old code under the new name. Half replaced, they lose every kernel."""
    library = revivable()
    fatpack("add-target", library, "gfx1201")
    image = image_for(library, "gfx1201")
    assert [kernel.name for kernel in read(image).kernels] == ["mirror"]
    assert mnemonics(image)["s_barrier_signal"] == 1


def test_what_was_inferred_for_the_donor_is_inferred_anew(tmp_path):
    """gfx8 must be told where LDS lies among flat addresses, and gfx9 has a register for it."""
    escape = "-DEXTRA=float *volatile near = tile + item; value += *near"
    library = hip_builds.build_with_optimised_bitcode("gfx900", tmp_path, escape)
    assert "amdgpu-no-queue-ptr" in judges.run("llvm-dis-22", tmp_path / "k.bc", "-o", "-")
    fatpack("add-target", library, "gfx803")
    text = bitcode_as_text(
        retarget_attributes(Source.of_bytes("IR", (tmp_path / "k.bc").read_bytes()), Target("gfx803"))[0]
    )
    assert "amdgpu-no-" not in text
    assert b"hidden_shared_base" in image_for(library, "gfx803")


def test_the_device_libraries_branch_for_the_new_gpu(revivable):
    library = revivable(extra="value += __ockl_steadyctr_u64()")
    fatpack("add-target", library, "gfx1100", "--method", "recompile")
    assert mnemonics(image_for(library, "gfx1030"))["s_memrealtime"]
    assert mnemonics(image_for(library, "gfx1100"))["s_sendmsg_rtn_b64"]


@pytest.mark.parametrize(("compiler", "version"), [("hipcc", 4), ("clang", 5)])
def test_the_code_object_version_is_the_siblings(revivable, compiler, version):
    library = revivable(compiler)
    fatpack("add-target", library, "gfx1100")
    assert read(image_for(library, "gfx1100")).version == version


@pytest.mark.parametrize(("donor", "gpu"), [("gfx1030", "gfx906"), ("gfx900", "gfx1100")])
def test_another_wave_size_is_refused(revivable, donor, gpu):
    refusal = report("add-target", revivable(targets=donor), gpu, exit_code=3)
    assert "warpSize" in problems(refusal)["no-route"]


def test_a_wave64_build_for_rdna_stays_wave64(revivable):
    library = revivable(targets="gfx1030", options=(*EMBED_ALL, "-mwavefrontsize64"))
    expected, _ = hip_builds.run(library, "gfx1030")
    fatpack("add-target", library, "gfx1100")
    results, (dispatch,) = hip_builds.run(library, "gfx1100")
    assert (results, dispatch.wave_size) == (expected, 64)


def test_the_nearest_generations_ir_is_chosen(revivable):
    answer = report("add-target", revivable(targets="gfx1010 gfx1100 gfx1201"), "gfx1030,gfx1151", "-n")
    assert [each["source"] for each in answer["files"][0]["added"]] == ["gfx1010", "gfx1100"]


@pytest.mark.parametrize(
    ("extra", "reason"),
    [
        ("__builtin_amdgcn_s_waitcnt(0xc07f)", "s.waitcnt"),
        ("value += __builtin_amdgcn_s_getreg(0x1801)", "s.getreg"),
        ('__asm__ volatile("s_waitcnt lgkmcnt(0)")', "inline assembly"),
        ("value += __builtin_amdgcn_s_memrealtime()", "LLVM says: Cannot select"),
    ],
)
def test_ir_that_does_not_fit_falls_to_translation_and_the_reason_is_kept(revivable, extra, reason):
    library = revivable(targets="gfx1030", extra=extra)
    assert reason in problems(report("add-target", library, "gfx1100"))["fallback"]
    assert change(library)["method"] == "translate" and reason in change(library)["passed_over"][0]


def test_an_abort_is_a_clear_refusal_and_costs_no_other_job(revivable, tmp_path):
    library = revivable(targets="gfx90a", extra="value += __builtin_amdgcn_sdot4(item, 2, 3, false)")
    refusal = report("add-target", library, "gfx906,gfx803", "-j1", "--method=recompile", exit_code=3)
    assert "LLVM says: Cannot select: intrinsic %llvm.amdgcn.sdot4" in problems(refusal)["target-lacks"]
    fatpack("add-target", library, "gfx906")


def test_too_much_lds_is_refused(revivable):
    library = revivable(targets="gfx950", extra="__shared__ volatile float big[20000]; big[item] = value")
    assert "exceeds limit" in problems(report("add-target", library, "gfx90a", exit_code=3))["target-lacks"]


@pytest.mark.parametrize("compiler", COMPILERS)
def test_plain_inline_assembly_is_compiled(revivable, compiler):
    extra = (
        '__asm__ volatile("; only a comment"); __asm__("v_mul_f32 %0, 2.0, %1" : "=v"(value) : "v"(value))'
    )
    library = revivable(compiler, "gfx1030", extra)
    expected, _ = hip_builds.run(library, "gfx1030")
    fatpack("add-target", library, "gfx1100", "--method", "recompile")
    assert hip_builds.run(library, "gfx1100")[0] == expected


def with_bitcode(tmp_path, body, ir):
    """A code object with `ir` embedded, whatever that says."""
    bitcode, donor = tmp_path / f"{zlib.crc32(ir.encode())}.bc", tmp_path / "donor.co"
    judges.run("llvm-as-22", "-o", bitcode, input=ir)
    donor.write_bytes(
        snippet.build("gfx1030", "s_nop 0", after=f'{body}\n.section .llvmbc\n.incbin "{bitcode}"')
    )
    return donor


KERNEL = "define protected amdgpu_kernel void @{}({}) {{ ret void }}"
AMDGCN = 'target triple = "amdgcn-amd-amdhsa"\n'
VARIABLE = ".data\n.globl count\n.type count,@object\ncount: .long 0\n.size count, 4"


@pytest.mark.parametrize(
    ("data", "ir", "code"),
    [
        ("", AMDGCN + KERNEL.format("other", "ptr addrspace(1)"), "same-kernels"),
        ("", AMDGCN + KERNEL.format("snippet", "i32"), "same-arguments"),
        (VARIABLE, AMDGCN + KERNEL.format("snippet", "ptr addrspace(1)"), "same-variables"),
        ("", 'target triple = "spir64"\n' + KERNEL.format("snippet", "ptr addrspace(1)"), "bitcode"),
        (
            "",
            AMDGCN
            + KERNEL.format("snippet", "ptr addrspace(1)").replace("ret", "call void @f()\nret")
            + "\ndeclare void @f()",
            "undefined-symbol",
        ),
    ],
)
def test_ir_that_is_not_the_siblings_is_refused(tmp_path, data, ir, code):
    arguments = "gfx1201", "-o", tmp_path / "out.hipfb", "--method=recompile"
    fatpack(
        "add-target",
        with_bitcode(tmp_path, "", AMDGCN + KERNEL.format("snippet", "ptr addrspace(1)")),
        *arguments,
    )
    assert code in problems(report("add-target", with_bitcode(tmp_path, data, ir), *arguments, exit_code=3))


def test_the_hosts_own_bitcode_is_not_taken_for_the_devices(revivable, tmp_path):
    library = revivable(targets="gfx1030", options=())
    section = f".llvmbc={tmp_path / 'host.bc'}"
    judges.run("llvm-as-22", "-o", tmp_path / "host.bc", input=AMDGCN + KERNEL.format("mirror", ""))
    judges.run("objcopy", "--add-section", section, library)
    assert "no-route" in problems(report("add-target", library, "gfx1201", "--method=recompile", exit_code=3))
