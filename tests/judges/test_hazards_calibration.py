"""The hazard judge on vendors' builds: silent as they are, and not once their waits are gone."""

import io
import itertools
import re

import pytest
from elftools.elf.elffile import ELFFile

from tests.equipment import corpus, hazards, judges
from tests.judges.samples import vendor_images

LINE = re.compile(r"^\t(\S+).*// ([0-9A-F]+): ([0-9A-F ]*[0-9A-F])", re.MULTILINE)
S_NOP_0, S_DELAY_ALU_0 = bytes.fromhex("000080bf"), bytes.fromhex("000087bf")
ENDS = ("s_branch", "s_setpc", "s_endpgm")  # Padding follows.
JUMPS = ("s_cbranch", *ENDS)
BITSANDBYTES = "bitsandbytes", "libbitsandbytes_rocm715.so"
PYG = "pyg-lib-rocm", "libpyg.so"
GGML = "cyllama-rocm", "libggml-hip-*.so"
ROCSPARSE = "librocsparse0", "librocsparse.so.0.1"


def listing(image, directory):
    """Mnemonic, place in the file, and size."""
    (directory / "image").write_bytes(image)
    text = ELFFile(io.BytesIO(image)).get_section_by_name(".text")
    lines = LINE.findall(judges.run("llvm-objdump-22", "-dz", directory / "image"))
    shift = text["sh_offset"] - text["sh_addr"]
    return [(name, int(address, 16) + shift, 4 * len(words.split())) for name, address, words in lines]


def without_nops(image, instructions):
    """The image with its s_nops disarmed, and how many. A filler would wait too, so each moves down."""
    result, count = bytearray(image), 0
    runs = [list(run) for _, run in itertools.groupby(instructions, key=lambda step: step[0] == "s_nop")]
    for before, nops, after in zip(runs, runs[1:], runs[2:], strict=False):
        (name, place, size), (first, start, _) = after[0], nops[0]
        is_shielded = len(before) == 1  # By the s_nop that has just moved.
        if first == "s_nop" and not (is_shielded or before[-1][0].startswith(ENDS) or name.startswith(JUMPS)):
            result[start : place + size] = image[place : place + size] + S_NOP_0 * len(nops)
            count += 1
    return bytes(result), count


def without_counter_waits(image, instructions):
    result = bytearray(image)
    places = [place for name, place, _ in instructions if name == "s_wait_alu"]
    for place in places:
        result[place : place + 4] = S_DELAY_ALU_0
    return bytes(result), len(places)


@pytest.mark.parametrize(
    ("library", "target", "kernel"),
    [
        (BITSANDBYTES, "gfx1200", "kQuantizeBlockwise"),
        pytest.param(BITSANDBYTES, "gfx90a", "kQuantizeBlockwise", marks=pytest.mark.slow),
        (BITSANDBYTES, "gfx942", "kQuantizeBlockwise"),
        (PYG, "gfx900", "rocprim"),
        pytest.param(PYG, "gfx90c", "rocprim", marks=pytest.mark.slow),
        pytest.param(ROCSPARSE, "gfx803", "csrmv", marks=pytest.mark.slow),
        pytest.param(ROCSPARSE, "gfx906:xnack-", "csrmv", marks=pytest.mark.slow),
        pytest.param(GGML, "gfx90a", "flash_attn_ext_f16", marks=pytest.mark.slow),
        pytest.param(GGML, "gfx942", "mul_mat_f", marks=pytest.mark.slow),
    ],
    ids=lambda value: value if isinstance(value, str) else value[0],
)
def test_a_vendors_waits_are_enough_and_are_missed(tmp_path, library, target, kernel):
    image = next(image for image in vendor_images(corpus.file(*library), target) if kernel.encode() in image)
    assert hazards.inserted(image) == []
    disarm = without_counter_waits if target.startswith("gfx12") else without_nops
    disarmed, count = disarm(image, listing(image, tmp_path))
    assert len(hazards.inserted(disarmed)) > 0.9 * count > 10


@pytest.mark.parametrize("wave_size", [32, 64])
def test_matrix_code_that_llvm_compiles_for_gfx12_needs_its_waits(tmp_path, wave_size):
    source = f"""
        typedef float Sums __attribute__((ext_vector_type({256 // wave_size})));
        typedef _Float16 Terms __attribute__((ext_vector_type({256 // wave_size})));
        kernel void k(global Terms *terms, global Sums *sums, global long *y, int n) {{
            int t = __builtin_amdgcn_workitem_id_x();
            Sums sum = sums[t];
            for (int i = t; i < n; i += 64) {{
                Terms last = __builtin_convertvector(sum, Terms);
                sum = __builtin_amdgcn_wmma_f32_16x16x16_f16_w{wave_size}_gfx12(last, terms[i], sum);
                if (sum[0] < 1) y[i] = y[i] / (y[t] | 1);
            }}
            sums[t] = sum;
        }}
    """
    options = ["--target=amdgcn-amd-amdhsa", "-mcpu=gfx1201", "-nogpulib", "-O2", "-xcl"]
    options += ["-mwavefrontsize64"] if wave_size == 64 else []
    judges.run("clang-22", *options, "-o", tmp_path / "k.co", "-", input=source)
    image = (tmp_path / "k.co").read_bytes()
    assert hazards.inserted(image) == []
    disarmed, count = without_counter_waits(image, listing(image, tmp_path))
    assert len(hazards.inserted(disarmed)) > 0.9 * count > 10
