"""rocBLAS' hand-written kernels. `hand_written_examples.py` has their idioms one by one."""

import io
import re
import shutil

import pytest
from elftools.elf.elffile import ELFFile

import fatpack
from tests.equipment import corpus, judges, mock_gpu, snippet
from tests.equipment.tensile import files, gemm, judging
from tests.equipment.translation import translate, translation_product
from tests.equipment.views import products

ROUTES = [
    (source, destination)
    for source, destinations in judging.ROUTES.items()
    for destination in destinations
    if source not in ("gfx1010", "gfx1151")  # rocBLAS 5.5 has no hand-written kernels for them.
]
OTHER_NOTE = (
    '.section .note.other,"a",@note\n.p2align 2\n.long 4, 8, 3\n.asciz "GNU"\n.quad 0x1122334455667788'
)


def notes_in_segments(image):
    segments = ELFFile(io.BytesIO(image)).iter_segments("PT_NOTE")
    return [[(note.n_name, note.n_descdata) for note in segment.iter_notes()] for segment in segments]


@pytest.mark.parametrize(
    ("source", "target"),
    [("gfx1030", "gfx1010:xnack-"), ("gfx1030", "gfx1100"), ("gfx1010:xnack-", "gfx1030")],
    ids=["longer", "as long", "shorter"],
)
def test_metadata_that_shares_a_segment(tmp_path, source, target):
    image = snippet.build(source, "v_mov_b32 v1, v0", after=OTHER_NOTE)
    translated = translate(image, target)
    (before,), (after,) = map(dict, notes_in_segments(image)), map(dict, notes_in_segments(translated))
    assert list(after) == list(before) and after["GNU"] == before["GNU"]
    assert target.encode() in after["AMDGPU"]
    path = tmp_path / "translated.co"
    path.write_bytes(translated)
    result = mock_gpu.launch(path, [snippet.KERNEL], target.partition(":")[0], module=True)
    assert [dispatch.kernel for dispatch in result.dispatches] == [snippet.KERNEL]


def pinned_kernels(gpu):
    return list(files.every_nth(files.pinned_folder(), gpu, 1))


def one_of_each_kind(kernels):
    """By layout and types, and by whether several workgroups share a sum."""
    free = (it for it in kernels if gemm.is_driven(it.name))
    return list({(re.sub(r"(_GB)?_MT.*", "", it.name), "_GSU1_" in it.name): it for it in free}.values())


@pytest.mark.slow
@pytest.mark.parametrize(("source", "destination"), ROUTES)
def test_every_tenth_kernel_translates(source, destination):
    kernels = pinned_kernels(source)[::10]
    image = files.link(source, kernels)
    product = translation_product(image, judging.target_of(image, destination), partial=True)
    assert product.kernel_count == len(kernels) > 100
    # Three of gfx90a's kernels add floats atomically, for which gfx942 has no exact counterpart.
    assert len(product.trapped) == 3 * (destination == "gfx942")
    assert all("buffer_atomic_add_f32" in it.reason for it in product.trapped)


@pytest.mark.slow
@pytest.mark.parametrize(("source", "destination"), ROUTES)
def test_each_kind_of_kernel_equals_numpy(source, destination):
    kernels = one_of_each_kind(pinned_kernels(source))
    undriven = 0
    for kernel in kernels:
        image = files.link(source, [kernel])
        faults = judging.faults(image, kernel.name, destination)
        if faults and judging.wrong_product(
            image, kernel.name
        ):  # The launch does not suit the source either.
            faults, undriven = judging.faults(image, kernel.name, destination, is_run=False), undriven + 1
        assert not faults, kernel.name
    assert len(kernels) >= 12 and undriven <= len(kernels) // 20


@pytest.mark.slow
def test_the_judges_notice_a_kernel_that_needs_ecc_and_runs_without():
    kernel = next(it for it in pinned_kernels("gfx906") if re.match(r"Cijk_Alik_Bljk_HB_.*_ASEM1_", it.name))
    assert judging.wrong_product(files.link("gfx906", [kernel]), kernel.name) is None
    assert "differ from numpy" in judging.wrong_product(files.link("gfx900", [kernel]), kernel.name)


@pytest.fixture
def root(tmp_path):
    yield tmp_path / "root"
    shutil.rmtree(tmp_path / "root", ignore_errors=True)


def keep_only(root, gpu, names):
    """Most of the time would go to hand-written kernels that these products never launch."""
    (path,) = root.rglob(f"TensileLibrary_{gpu}.co")
    image = files.link(gpu, [it for it in files.kernels_of(path.read_bytes()) if it.name in names])
    path.unlink()
    path.write_bytes(image)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "destination"),
    [
        *(("gfx1030", it) for it in ("gfx1010", "gfx1100", "gfx1201")),
        ("gfx1010", "gfx1030"),
        *(("gfx1100", it) for it in ("gfx1201", "gfx1030")),
        *(("gfx906", it) for it in ("gfx90c", "gfx803")),
        ("gfx900", "gfx906"),
        *(("gfx90a", it) for it in ("gfx942", "gfx906")),
    ],
)
def test_rocblas_itself_equals_numpy(root, source, destination):
    every_kind = list(products.every_kind())
    judges.run("cp", "-al", corpus.tree("librocblas0"), root)
    wrong, on_donor = products.multiply(root, source, every_kind)
    assert wrong == [] and (source == "gfx1010" or any("_KLA_" in name for name in on_donor))
    if source != "gfx1010":
        keep_only(root, source, set(on_donor))
    fatpack.prune(root, keep=source, in_place=True)
    fatpack.add_target(root, destination)
    assert products.multiply(root, destination, every_kind) == ([], on_donor)
