"""A link means in an archive what it means in a directory."""

import pytest

import fatpack
from tests.equipment import bundles, containers, judges
from tests.equipment.packages import snapshot, targets
from tests.equipment.views import installs

MASTER = "TensileLibrary_lazy_{}.dat"


@pytest.fixture(params=[".tar", ".zip"])
def archive(request, tmp_path):
    return tmp_path / f"a{request.param}"


def test_excluding_a_link_excludes_its_library(tmp_path, archive):
    code = bundles.small_bundle("gfx1030")
    tree = containers.write_tree(tmp_path / "tree", {"k.hipfb.1": code, "other.hipfb": code})
    (tree / "k.hipfb").symlink_to("k.hipfb.1")
    assert not fatpack.add_target(containers.pack(tree, archive), "gfx1031", exclude="k.hipfb").files[1:]
    out = containers.unpack(archive, tmp_path / "out")
    assert (out / "k.hipfb").read_bytes() == code and "gfx1031" in targets(out / "other.hipfb")[0]


def test_a_link_to_a_master_file_is_followed_and_kept(tmp_path, archive):
    folder = installs.install(tmp_path / "tree")
    (folder / MASTER.format("gfx1030")).rename(folder / "master")
    for gpu in ("gfx1030", "gfx1031"):
        (folder / MASTER.format(gpu)).symlink_to("master")
    containers.pack(tmp_path / "tree", archive)
    fatpack.add_target(archive, "gfx1031")
    assert fatpack.check(archive, "gfx1030,gfx1031").status == "ok"
    fatpack.restore(archive)
    assert snapshot(containers.unpack(archive, tmp_path / "out")) == snapshot(tmp_path / "tree")


def test_pruning_keeps_the_file_that_a_kept_gpu_s_link_leads_to(tmp_path, archive):
    files = {f"k_{gpu}.hipfb": bundles.small_bundle(gpu) for gpu in ("gfx1100", "gfx1102")}
    files["k_gfx1030.hipfb"] = bundles.small_bundle("gfx1030", "gfx1031")
    tree = containers.write_tree(tmp_path / "tree", files)
    (tree / "k_gfx1031.hipfb").symlink_to("k_gfx1030.hipfb")
    containers.pack(tree, archive)
    for path in (tree, archive):
        fatpack.prune(path, for_gpus="gfx1031,gfx1100", in_place=True)
        assert fatpack.check(path, "gfx1031").status == "ok"
    assert snapshot(containers.unpack(archive, tmp_path / "out")) == snapshot(tree)


def test_an_empty_folder_with_the_gpu_s_name_hides_the_kernel_files(tmp_path, archive):
    folder = installs.install(tree := tmp_path / "tree", library=("gfx1030", "gfx1031"), files=("gfx1030",))
    (folder / "gfx1030").mkdir()
    for path in (tree, containers.pack(tree, archive)):
        (problem,) = (it for it in fatpack.check(path, "gfx1030").problems if it.code == "kernel-files")
        assert "looks only in the folder gfx1030" in problem.message


def test_a_tar_may_list_a_folder_twice(tmp_path):
    tree = containers.write_tree(tmp_path / "tree", {"lib/k.hipfb": bundles.small_bundle("gfx1030")})
    archive = tmp_path / "a.tar"
    judges.run("tar", "--no-recursion", "-cf", archive, "lib", "lib/k.hipfb", "./lib", cwd=tree)
    before = archive.read_bytes()
    fatpack.add_target(archive, "gfx1031")
    assert "gfx1031" in targets(containers.unpack(archive, tmp_path / "out") / "lib/k.hipfb")[0]
    fatpack.restore(archive)
    assert archive.read_bytes() == before
