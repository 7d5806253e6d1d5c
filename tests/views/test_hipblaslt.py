"""hipBLASLt's and AOTriton's files, in small trees. `tests.equipment.hipblaslt` tries a real one."""

import shutil

import pytest

import fatpack
from fatpack.core.errors import RefusedError
from tests.equipment import bundles, judges, kpack, packages, snippet, views
from tests.equipment.hipblaslt.installs import FOLDER, LAYOUTS, LIBRARY, SHARD, install, name_seen, opened
from tests.equipment.host_fixtures import LLD, TOOLS, new_complaints
from tests.equipment.packages import snapshot, targets
from tests.equipment.views import installs as rocblas
from tests.equipment.windows import askers

GPUS = ("gfx90a", "gfx1100", "gfx1102", "gfx1200")


def files(folder):
    return {it.relative_to(folder).as_posix() for it in folder.rglob("*") if it.is_file()}


def verdicts(paths, gpu, **options):
    return {(it.state, it.code) for it in fatpack.check(paths, gpu, **options).files}


def messages(report, code):
    return " ".join(it.message for it in report.problems if it.code == code)


def assert_runs(root, layout, gpu, donor):
    """Each file that the library opens on the GPU is there, and has code for it."""
    assert name_seen(root, gpu) == donor and opened(layout, donor) <= files(root / FOLDER)
    code = [root / FOLDER / it for it in opened(layout, donor) if it.endswith("co")]
    assert all(gpu in targets(it)[0] for it in code)
    assert fatpack.check(root, gpu).status == fatpack.verify(root).status == "ok"


def assert_is_left_out(root, gpu, reason):
    """Alone it is refused, and beside another library it holds nothing up."""
    before = snapshot(root)
    (finding,) = fatpack.check(root, gpu).files
    assert (finding.state, finding.code) == ("blocked", "hipblaslt") and reason in finding.detail
    with pytest.raises(RefusedError, match=reason):
        fatpack.add_target(root, gpu, allow="partial")
    (root / "other.hipfb").write_bytes(bundles.small_bundle("gfx1030", "gfx1102"))
    assert reason in messages(fatpack.add_target(root, gpu), "not-rewritable")
    assert gpu in targets(root / "other.hipfb")[0] and before.items() <= snapshot(root).items()
    assert fatpack.check(root, gpu, exclude="hipblaslt").status == "ok"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_siblings_get_the_donor_s_files_under_a_view(tmp_path, layout):
    install(tmp_path, layout, GPUS)
    before = snapshot(tmp_path)
    assert verdicts(tmp_path, "gfx1103") == {("fixable", "not-covered")}
    assert fatpack.add_target(tmp_path, "gfx1103", dry_run=True).status == "planned"
    assert snapshot(tmp_path) == before
    for gpus in ("gfx1103,gfx1201", "gfx1150"):
        fatpack.add_target(tmp_path, gpus)
    for pair in (("gfx1103", "gfx1102"), ("gfx1150", "gfx1102"), ("gfx1201", "gfx1200"), ("gfx1100",) * 2):
        assert_runs(tmp_path, layout, *pair)
    assert fatpack.add_target(tmp_path, "gfx1103,gfx1100").status == "nothing-to-do"
    assert all(it.fatbins for it in fatpack.inspect(tmp_path).files)
    fatpack.restore(tmp_path)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("layout", LAYOUTS)
def test_pruning_keeps_what_is_opened_and_what_is_not_understood(tmp_path, layout):
    folder = install(tmp_path, layout, GPUS)
    strangers = {"notes_gfx1100.txt": b"", "TensileLibrary_lazy_gfx1100.dat.bak": b""}
    strangers["new_kind_gfx1100.co"] = snippet.build("gfx1100", "s_nop 0")
    for name, content in strangers.items():
        (folder / name).write_bytes(content)
    fatpack.add_target(tmp_path, "gfx1103,gfx1201")
    report = fatpack.prune(tmp_path, for_gpus="gfx1103,gfx90a", in_place=True)
    assert files(folder) == {*opened(layout, "gfx1102"), *opened(layout, "gfx90a"), *strangers}
    assert {"gfx1100", "gfx1201"} <= set(report.files[0].unsupported)
    assert_runs(tmp_path, layout, "gfx1103", "gfx1102")
    assert name_seen(tmp_path, "gfx1201") == "gfx1201"
    assert verdicts(tmp_path, "gfx1102") == verdicts(tmp_path, "gfx1150") == {("blocked", "hipblaslt")}


def test_a_shared_file_that_lacks_the_publisher_s_own_gpu(tmp_path):
    """Debian's 7.1.1 has only gfx908's code in it."""
    transform = install(tmp_path, "flat", GPUS) / "hipblasltTransform.hsaco"
    transform.write_bytes(content := bundles.small_bundle("gfx90a"))
    assert verdicts(tmp_path, "gfx1103") == {("fixable", "not-covered")}
    assert "MatrixTransform fails" in messages(fatpack.check(tmp_path, "gfx1102"), "hipblaslt")
    assert "MatrixTransform fails" in messages(fatpack.add_target(tmp_path, "gfx1103"), "hipblaslt")
    fatpack.prune(tmp_path, for_gpus="gfx1103", in_place=True)
    assert transform.read_bytes() == content and fatpack.check(tmp_path, "gfx1103").status == "ok"


def test_a_gpu_that_is_no_sibling_is_left_out(tmp_path):
    install(tmp_path)
    assert_is_left_out(tmp_path, "gfx1031", "no code that it has")


def test_tables_for_particular_cards_serve_no_other(tmp_path):
    install(tmp_path, cards=[{"type": "CUCount", "value": 32}])
    assert_is_left_out(tmp_path, "gfx1103", "particular cards")


def test_a_library_that_compiles_cannot_be_shown_a_donor(tmp_path):
    install(tmp_path, "flat", ("gfx1102",), "-DCOMPILES")
    assert_is_left_out(tmp_path, "gfx1103", "compiles")


@pytest.mark.parametrize("file", [f"{SHARD}_gfx1100.co", "Kernels.so-000-gfx1100.hsaco"])
def test_no_kernel_is_given_to_a_gpu_with_too_few_registers(tmp_path, file):
    large = snippet.build_several("gfx1100", {"large": ("s_nop 0", {"next_free_vgpr": 192})}, workgroup=1024)
    for root, gpus in ((tmp_path / "a", ["gfx1100"]), (tmp_path / "b", ["gfx1100", "gfx1101"])):
        (install(root, "flat", gpus) / file).write_bytes(large)
    fatpack.add_target(tmp_path / "b", "gfx1103")
    assert_runs(tmp_path / "b", "flat", "gfx1103", "gfx1101")
    assert_is_left_out(tmp_path / "a", "gfx1103", "192 VGPRs")


def test_a_kernel_that_is_launched_with_a_small_workgroup_may_take_a_lower_limit(tmp_path):
    kernels = {"Cijk_SH_PostGSU16_VW4": ("s_nop 0", {"next_free_vgpr": 152})}
    helpers = install(tmp_path, "flat", ["gfx1100"]) / "Kernels.so-000-gfx1100.hsaco"
    helpers.write_bytes(snippet.build_several("gfx1100", kernels, workgroup=1024))
    assert messages(fatpack.add_target(tmp_path, "gfx1103"), "smaller-workgroups")
    assert_runs(tmp_path, "flat", "gfx1103", "gfx1100")
    assert not fatpack.verify(tmp_path).problems


def test_the_library_and_its_files_may_be_two_packages(tmp_path):
    folder, library = install(tmp_path / "tree"), tmp_path / "tree" / LIBRARY
    data = [(f"./{FOLDER}/{it}", (folder / it).read_bytes()) for it in sorted(files(folder))]
    halves = (
        packages.deb(tmp_path / "data.deb", data),
        packages.wheel(tmp_path, [(LIBRARY, library.read_bytes())]),
    )
    with pytest.raises(RefusedError, match="name libhipblaslt"):
        fatpack.add_target(halves[0], "gfx1103")
    assert "name their folder" in messages(fatpack.add_target(halves[1], "gfx1103"), "hipblaslt")
    for paths in (halves, (folder, library)):
        fatpack.add_target(paths, "gfx1103")
        assert [fatpack.check(it, "gfx1103").status for it in (paths, *paths)] == ["ok", "failed", "failed"]
    assert_runs(tmp_path / "tree", "flat", "gfx1103", "gfx1102")
    fatpack.restore([*halves, library])
    assert (
        verdicts(halves, "gfx1103") == verdicts(tmp_path / "tree", "gfx1103") == {("fixable", "not-covered")}
    )
    fatpack.add_target(tmp_path / "tree", "gfx1103")  # As after the library alone was installed anew.
    assert_runs(tmp_path / "tree", "flat", "gfx1103", "gfx1102")


def test_rocblas_and_hipblaslt_each_see_their_own_donor(tmp_path):
    install(tmp_path)
    rocblas.install(tmp_path, library=("gfx1100",), files=("gfx1100",))
    fatpack.add_target(tmp_path, "gfx1151,gfx1201")
    both = tmp_path / rocblas.LIBRARY, tmp_path / LIBRARY
    for gpu, expected in (("gfx1151", ["gfx1100", "gfx1102"]), ("gfx1201", ["gfx1100", "gfx1201"])):
        told = (views.output(gpu, f"{other}:getpid", f"{one}:report") for one, other in (both, both[::-1]))
        assert [it[0].split("|")[0] for it in told] == expected
    assert fatpack.check(tmp_path, "gfx1151").status == "ok"
    assert ("blocked", "hipblaslt") in verdicts(tmp_path, "gfx1201")


def test_a_fat_binary_of_its_own_does_not_decide_the_view(tmp_path):
    install(tmp_path, own_code=("gfx1100", "gfx1103"))
    fatpack.add_target(tmp_path, "gfx1103,gfx1151")
    fatpack.prune(tmp_path, remove="gfx1100", in_place=True)
    fatpack.compress(tmp_path, in_place=True)
    for gpu in ("gfx1103", "gfx1151"):
        assert_runs(tmp_path, "flat", gpu, "gfx1102")


def test_a_library_whose_fat_binary_is_in_kpack_archives(tmp_path):
    install(tmp_path)
    kpack.install(tmp_path, {LIBRARY: kpack.code("gfx1102")}, "-DHIPBLASLT")
    before = snapshot(tmp_path)
    fatpack.add_target(tmp_path, "gfx1103")
    assert_runs(tmp_path, "flat", "gfx1103", "gfx1102")
    fatpack.restore(tmp_path)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("style", ["-fuse-ld=bfd", "-fuse-ld=gold", LLD])
@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.quick_share(3)
def test_the_view_and_its_manifest_survive_the_packagers_tools(tmp_path, style, tool):
    install(root := tmp_path / "tree", "flat", ("gfx1102",), *style.split())
    original = shutil.copy(root / LIBRARY, tmp_path)
    fatpack.add_target(root, "gfx1103")
    assert not new_complaints(root / LIBRARY, original)
    judges.run(*TOOLS[tool], root / LIBRARY)
    fatpack.add_target(root, "gfx1150")
    for gpu in ("gfx1103", "gfx1150"):
        assert_runs(root, "flat", gpu, "gfx1102")
    fatpack.restore(root)
    assert name_seen(root, "gfx1103") == "gfx1103"
    fatpack.add_target(root, "gfx1103")
    assert_runs(root, "flat", "gfx1103", "gfx1102")


def test_a_damaged_view_is_no_yes(tmp_path):
    install(tmp_path)
    fatpack.add_target(tmp_path, "gfx1103")
    library = tmp_path / LIBRARY
    library.write_bytes(library.read_bytes().replace(b"gfx1103 as", b"gfx1104 as"))
    assert verdicts(tmp_path, "gfx1103") == {("blocked", "host-view-changed")}
    assert fatpack.verify(tmp_path).status == "failed"


@pytest.mark.slow
def test_a_dll_gets_the_view_too(tmp_path):
    install(tmp_path)
    (tmp_path / LIBRARY).unlink()
    library, before = (
        askers.build(tmp_path / "lib/hipblaslt.dll", "-DHIPBLASLT", "-DNO_BUNDLE"),
        snapshot(tmp_path),
    )
    fatpack.add_target(tmp_path, "gfx1103")
    told = askers.outputs(("gfx1103", library), ("gfx1100", library))
    assert [it[0].split("|")[0] for it in told] == ["gfx1102", "gfx1100"]
    assert fatpack.check(tmp_path, "gfx1103").status == "ok"
    fatpack.restore(tmp_path)
    assert snapshot(tmp_path) == before


def test_hipsparselt_s_files_have_the_same_names_and_stay(tmp_path):
    install(tmp_path, "flat", GPUS)
    folder = (tmp_path / "lib/hipblaslt").rename(tmp_path / "lib/hipsparselt") / "library"
    before = snapshot(folder)
    fatpack.prune(tmp_path, for_gpus="gfx1102", in_place=True)
    assert snapshot(folder).keys() == before.keys() and ("blocked", "hipblaslt") in verdicts(
        tmp_path, "gfx1103"
    )


FAMILIES = {"gfx90a", "gfx942", "gfx11xx", "gfx110x", "gfx115x", "gfx120x", "gfx9999"}


@pytest.mark.parametrize(
    ("request_", "gone"),
    [
        ({"for_gpus": "gfx1101"}, {"gfx90a", "gfx942", "gfx115x", "gfx120x"}),
        ({"for_gpus": "gfx1151,gfx90a:xnack+"}, {"gfx942", "gfx110x", "gfx120x"}),
        ({"keep": "gfx11-generic"}, {"gfx90a", "gfx942", "gfx120x"}),
        ({"remove": "gfx1100,gfx1200,gfx1201,gfx942,gfx90a:xnack+"}, {"gfx120x", "gfx942"}),
        ({"for_gpus": "gfx1030"}, set()),
        ({"for_gpus": "sm_86"}, set()),
    ],
)
def test_aotriton_loses_the_families_that_no_kept_gpu_is_in(tmp_path, request_, gone):
    images, own = (
        tmp_path / "lib/aotriton.images",
        ("flash/attn_fwd/a.aks2", "flash/bwd.zip", "__signature__"),
    )
    for path in (images / f"amd-{family}" / it for family in FAMILIES for it in (*own, "notes")):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"AKS2")
    before = files(images)
    report = fatpack.prune(tmp_path, **request_, in_place=True)
    assert before - files(images) == {f"amd-{family}/{it}" for family in gone for it in own}
    assert {it.target for file in report.files for it in file.removed} == gone
    assert (("blocked", "aotriton") in verdicts(tmp_path, "gfx942")) == ("gfx942" in gone)


def test_aotriton_of_an_unknown_layout_stays_and_still_blocks(tmp_path):
    images = kpack.put(tmp_path / "aotriton.images", {"amd-gfx942/a.new": b"", "amd-gfx90a/a.new": b""})
    assert fatpack.prune(tmp_path, for_gpus="gfx942", in_place=True).status == "nothing-to-do"
    assert len(files(images)) == 2 and ("blocked", "aotriton") in verdicts(images, "gfx1100")
