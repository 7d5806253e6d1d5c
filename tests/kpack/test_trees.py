"""Each command, on libraries that lie in one tree with their archives."""

import shutil
from pathlib import Path

import pytest

import fatpack
from fatpack.api.settings import Settings
from fatpack.core.errors import RefusedError
from tests.equipment import kpack, snippet, views
from tests.equipment.kpack import names_in
from tests.equipment.packages import snapshot, targets

NEW = ".kpack/demo_gfx1031.kpack"
BOTH = ("lib/liba.so#0", "lib/libb.so#0")


def name_seen(library, gpu):
    return views.output(gpu, f"{library}:report")[0].partition("|")[0]


def verdicts(paths, gpu, **options):
    return {(it.state, it.code) for it in fatpack.check(paths, gpu, **options).files}


def test_one_new_archive_serves_both_libraries_and_is_undone(tree):
    before = snapshot(tree)
    assert verdicts(tree, "gfx1030") == {("covered", "native")}
    assert verdicts(tree, "gfx1031") == {("fixable", "not-covered")}
    assert fatpack.add_target(tree, "gfx1031", dry_run=True).status == "planned" and snapshot(tree) == before

    fatpack.add_target(tree, "gfx1031")
    assert names_in(tree / NEW) == {(key, "gfx1031") for key in BOTH}
    assert all(snapshot(tree)[name] == before[name] for name in before if name.endswith(".kpack"))
    assert verdicts(tree, "gfx1031") == {("covered", "native")}
    assert [(it.passed, it.added_images) for it in fatpack.verify(tree).files] == [(True, 1)] * 2
    assert [len(it.manifest.changes) for it in fatpack.manifest(tree).files] == [2, 0, 0]
    after = snapshot(tree)
    assert fatpack.add_target(tree, "gfx1031").status == "nothing-to-do" and snapshot(tree) == after

    assert all(it.exact for it in fatpack.restore(tree).files) and snapshot(tree) == before


def test_a_dispatching_library_gets_its_view(tree):
    library = tree / "lib/liba.so"
    assert [it.host_view for it in fatpack.add_target(tree, "gfx1031").files] == [{"gfx1031": "gfx1030"}] * 2
    assert [name_seen(library, it) for it in ("gfx1031", "gfx1032")] == ["gfx1030", "gfx1032"]
    fatpack.add_target(tree, "gfx1032")
    assert [name_seen(library, it) for it in ("gfx1031", "gfx1032")] == ["gfx1030"] * 2
    fatpack.prune(tree, remove="gfx1031", in_place=True)
    assert [name_seen(library, it) for it in ("gfx1031", "gfx1032")] == ["gfx1031", "gfx1030"]
    assert not (tree / NEW).exists() and fatpack.verify(tree).status == "ok"


def test_the_rating_reads_the_archives(tmp_path):
    """Only they show that the kernel differs by GPU. This library can have no view."""
    unlike = kpack.code("gfx1030") | kpack.code("gfx906", workgroup=64)
    for code in (kpack.code("gfx1030", "gfx906"), unlike):
        tree = kpack.install(tmp_path / str(code is unlike), {"lib/liba.so": code}, "-DPOINTER", "-fno-plt")
        if code is unlike:
            with pytest.raises(RefusedError, match="takes workgroups of up to"):
                fatpack.add_target(tree, "gfx1031")
        else:
            assert "host-dispatch" in [it.code for it in fatpack.add_target(tree, "gfx1031").problems]


def test_an_archive_that_exists_gains_what_it_lacks(tmp_path):
    code = {"lib/liba.so": kpack.code("gfx1030", "gfx1031"), "lib/libb.so": kpack.code("gfx1030")}
    for compressed in (True, False):
        tree = kpack.install(tmp_path / str(compressed), code, compressed=compressed)
        before = snapshot(tree)
        fatpack.add_target(tree, "gfx1031")
        assert names_in(tree / NEW) == {(key, "gfx1031") for key in BOTH}
        assert all(it.exact for it in fatpack.restore(tree).files) and snapshot(tree) == before


def test_one_archive_for_all_gpus(tmp_path):
    library = kpack.small_library(tmp_path, "a", search=["all.kpack"])
    archive = kpack.archive({("a#0", target): it for target, it in kpack.code("gfx1030", "gfx906").items()})
    tree = kpack.put(tmp_path / "tree", {"liba.so": library, "all.kpack": archive})
    before = snapshot(tree)
    fatpack.add_target(tree, "gfx1031")
    assert kpack.table_of((tree / "all.kpack").read_bytes())["gfx_arches"] == ["gfx1030", "gfx906", "gfx1031"]
    fatpack.restore(tree)
    assert snapshot(tree) == before


def test_a_new_archive_repeats_the_generic_code_that_it_would_hide(tmp_path):
    code = {"lib/liba.so": kpack.code("gfx10-3-generic"), "lib/libb.so": kpack.code("gfx1030")}
    tree = kpack.install(tmp_path, code)
    before = snapshot(tree)
    assert {it.code for it in fatpack.check(tree, "gfx1030").faults} == {"kpack"}
    fatpack.add_target(tree, "gfx1031", exclude="liba.so")
    assert names_in(tree / NEW) == {(key, "gfx1031") for key in BOTH}
    assert fatpack.check(tree, "gfx1031").status == fatpack.verify(tree).status == "ok"
    assert targets(tree) == [["gfx10-3-generic"], ["gfx1030", "gfx1031"]]
    fatpack.restore(tree)
    assert snapshot(tree) == before


def test_an_excluded_library_gains_nothing(tree):
    fatpack.add_target(tree, "gfx1031", exclude="libb.so")
    assert names_in(tree / NEW) == {(BOTH[0], "gfx1031")}
    fatpack.add_target(tree, "gfx1031")
    fatpack.restore(tree, exclude="liba.so")
    assert names_in(tree / NEW) == {(BOTH[0], "gfx1031")} and fatpack.verify(tree).status == "ok"


def test_a_library_is_excluded_by_the_name_that_it_is_installed_under(tmp_path):
    name, code = "stage/lib/liba.so.5.2", [kpack.code("gfx1030", "gfx906")]
    library = {"lib/liba.so.5": kpack.small_library(tmp_path, name)}
    for root, files in ((tmp_path / "both", library), (tmp_path / "alone", {})):
        kpack.put(root, files | kpack.archives({name: code, "b": code}))
        report = fatpack.prune(root, for_gpus="gfx1030", exclude="liba.so.5", in_place=True)
        assert names_in(root / ".kpack/demo_gfx906.kpack") == {(f"{name}#0", "gfx906")}
        assert "unused-exclude" not in [it.code for it in report.problems]


@pytest.mark.parametrize("donor", ["gfx900:xnack-", "gfx900"])
def test_the_publishers_archive_for_one_setting_does_not_hide_what_is_added(tmp_path, donor):
    code = {"lib/liba.so": kpack.code(donor), "lib/libb.so": kpack.code("gfx902:xnack-")}
    before = snapshot(kpack.install(tmp_path, code))
    fatpack.add_target(tmp_path, "gfx902")
    assert names_in(tmp_path / ".kpack/demo_gfx902:xnack-.kpack") == {(it, "gfx902:xnack-") for it in BOTH}
    assert fatpack.check(tmp_path, "gfx902").status == fatpack.verify(tmp_path).status == "ok"
    fatpack.restore(tmp_path)
    assert snapshot(tmp_path) == before


def test_a_renamed_archive_serves_nobody(tree):
    (tree / ".kpack/demo_gfx1030.kpack").rename(tree / NEW)
    assert {fatpack.check(tree, it).status for it in ("gfx1030", "gfx1031")} == {"failed"}
    assert {it.code for it in fatpack.verify(tree).problems} == {"not-loadable"}


def test_prune_compress_and_apply(tmp_path):
    code = kpack.code("gfx1030", "gfx906", body="v_mov_b32 v1, v0\n" * 4000)
    tree = kpack.install(tmp_path / "tree", {"lib/liba.so": code}, compressed=False)
    fatpack.compress(tree, output=(small := tmp_path / "small"))
    assert (small / ".kpack/demo_gfx906.kpack").stat().st_size < len(code["gfx906"]) / 4
    (file,) = fatpack.extract(small, tmp_path / "images").files
    assert {it.target: Path(it.path).read_bytes() for it in file.images} == code
    before = snapshot(small)
    fatpack.add_target(small, "gfx1031")
    fatpack.restore(small)
    assert snapshot(small) == before

    fatpack.apply(tree, Settings(targets=("gfx1031",), prune=True, compress=True))
    assert [it.name for it in (tree / ".kpack").iterdir()] == ["demo_gfx1031.kpack"]
    assert fatpack.check(tree, "gfx1031", only=True).status == fatpack.verify(tree).status == "ok"
    with pytest.raises(RefusedError, match="left with no code"):
        fatpack.restore(tree)


@pytest.mark.slow
def test_added_kernels_are_run(tmp_path):
    body = "s_load_dwordx2 s[0:1], s[0:1], 0\ns_waitcnt lgkmcnt(0)\n"
    body += "v_mov_b32 v1, 0\nglobal_store_dword v1, v1, s[0:1]"
    tree = kpack.install(tmp_path, {"lib/liba.so": kpack.code("gfx1030", body=body)})
    fatpack.add_target(tree, "gfx1031")
    (file,) = fatpack.verify([tree / "lib/liba.so", tree / ".kpack"], run=True).files
    assert [(it.target, it.agreed, it.differed) for it in file.runs] == [("gfx1031", 1, 0)]


def test_what_an_upgrade_leaves_behind_is_found(tree, tmp_path):
    pristine = shutil.copytree(tree, tmp_path / "pristine")
    fatpack.add_target(tree, "gfx1031")

    shutil.copy(pristine / "lib/liba.so", tree / "lib")
    assert ("fixable", "not-covered") in verdicts(tree, "gfx1031")
    fatpack.add_target(tree, "gfx1031")
    assert name_seen(tree / "lib/liba.so", "gfx1031") == "gfx1030"

    for gpu in ("gfx1030", "gfx1031"):  # A new donor, and then the publisher's own archive.
        image = snippet.build(gpu, "s_nop 1")
        kpack.put(tree, {f".kpack/demo_{gpu}.kpack": kpack.archive({(key, gpu): image for key in BOTH})})
        assert ("blocked", "stale-archive") in verdicts(tree, "gfx1031")
        assert fatpack.verify(tree).status == "failed"
    fatpack.restore(tree)
    assert fatpack.check(tree, "gfx1031").status == fatpack.verify(tree).status == "ok"


def test_a_lone_library_says_what_to_name(tree):
    library, advice = tree / "lib/liba.so", f"name their folder too: {tree / '.kpack'}"
    assert [it.message.endswith(advice) for it in fatpack.inspect(library).problems] == [True]
    assert verdicts(library, "gfx1030") == {("blocked", "kpack")}
    with pytest.raises(RefusedError, match=advice):
        fatpack.add_target(library, "gfx1031")
    fatpack.add_target([library, tree / ".kpack"], "gfx1031")
    assert name_seen(library, "gfx1031") == "gfx1030" and (tree / NEW).exists()


def test_a_lone_archive_gets_a_sibling(tree, tmp_path):
    donor = tree / ".kpack/demo_gfx1030.kpack"
    before = donor.read_bytes()
    report = fatpack.add_target(donor, ["gfx1031", "gfx1032"])
    assert "its library was not named" in next(
        it.message for it in report.problems if it.code == "host-dispatch"
    )
    assert donor.read_bytes() == before and targets(tree / NEW) == [["gfx1031"]] * 2
    fatpack.add_target(donor, "gfx1031", output=(named := tmp_path / "demo_gfx1031.kpack"))
    assert named.read_bytes() == (tree / NEW).read_bytes()
    assert [it.code for it in fatpack.restore(named).problems] == ["would-be-empty"]
    assert verdicts(tree, "gfx1031") == {("fixable", "not-covered")}  # The libraries lack their views.


def test_kernels_that_need_a_view_need_their_library(tmp_path):
    kpack.put(tmp_path, kpack.archives({"lib/librocblas.so.5": [kpack.code("gfx1030")]}))
    with pytest.raises(RefusedError, match="Name the library or its wheel too"):
        fatpack.add_target(tmp_path, "gfx1031")


def test_gfx90c_gets_only_code_that_its_runtime_asks_for(tmp_path):
    tree = kpack.install(tmp_path, {"lib/liba.so": kpack.code("gfx900:xnack-")})
    assert verdicts(tree, "gfx90c") == {("blocked", "kpack")}
    kpack.put(tree, kpack.archives({"lib/liba.so": [kpack.code("gfx900")]}))
    (tree / ".kpack/demo_gfx900:xnack-.kpack").unlink()
    fatpack.add_target(tree, "gfx90c")
    assert names_in(tree / ".kpack/demo_gfx90c.kpack") == {(BOTH[0], "gfx90c")}


def test_pruning_does_not_turn_a_no_into_a_yes(tmp_path):
    code = [kpack.code("gfx1030", "gfx1031"), kpack.code("gfx1030")]
    kpack.put(tmp_path, kpack.archives({"lib/libabsent.so": code}))
    fatpack.prune(tmp_path, for_gpus="gfx1031", in_place=True)
    assert verdicts(tmp_path, "gfx1031") == {("fixable", "not-covered")}


def test_a_variable_that_hides_the_archives_is_a_blocker(tree, monkeypatch):
    monkeypatch.setenv("ROCM_KPACK_PATH", "/opt/other.kpack")
    assert ("blocked", "override") in verdicts(tree, "gfx1030")
