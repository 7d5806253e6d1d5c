"""A GPU's own folder among rocBLAS' kernel files: for fallback kernels, and for half-covered installs."""

import json
import os
import shutil
from importlib.resources import files

import jsonschema
import msgspec
import pytest

import fatpack as api
from fatpack.core.errors import InputError
from fatpack.formats.tensile import Table
from fatpack.manifests.schema import FolderManifest, json_schema
from fatpack.rewrite import journal
from tests.equipment import packages, snippet
from tests.equipment.command import fatpack, problems, report
from tests.equipment.packages import snapshot, targets
from tests.equipment.views.installs import (
    FOLDER,
    HELPER,
    KERNELS,
    LAYOUTS,
    LIBRARY,
    OPERATION,
    choices,
    enlarge_half,
    install,
    name_seen,
    read_table,
)

ALL = {"wide", "narrow", "compiled", "half", "compiled_half"}
OWN = "gfx10301100"
slow = pytest.mark.slow


def usable(root, gpu):
    """The kernels that can be chosen. Each must be in a file with code for the GPU, and be no trap."""
    found = choices(root, gpu)
    for kernel, path in found.items():
        assert gpu in [it.target for it in api.inspect(path).files[0].fatbins[0].images]
        manifest = api.manifest(path).files[0].manifest
        changes = [it for it in (manifest.changes if manifest else ()) if it.target == gpu]
        assert kernel not in [trap.kernel for change in changes for trap in change.trapped]
    return set(found)


def warnings(answer):
    return {problem.code: problem.message for problem in answer.problems}


@pytest.mark.parametrize("layout", ["lazy", *(pytest.param(it, marks=slow) for it in LAYOUTS[1:])])
def test_only_the_refused_kernels_give_way_and_only_on_the_added_gpu(tmp_path, layout):
    folder = install(tmp_path, layout, files=("gfx1011", "gfx1030"), refused=("wide", "half"))
    before, donors = snapshot(tmp_path), snapshot(folder)
    said = warnings(api.add_target(tmp_path, "gfx1100"))
    assert "2 of its 5 solutions" in said["slower-kernels"] and "Float NT, Half NT" in said["slower-kernels"]
    assert "trapped" not in said and "no-fallback" not in said
    assert name_seen(tmp_path, "gfx1100") == OWN and name_seen(tmp_path, "gfx1030") == "gfx1030"
    assert usable(tmp_path, "gfx1100") == ALL - {"wide", "half"} and usable(tmp_path, "gfx1030") == ALL
    assert donors.items() <= snapshot(folder).items()
    tables = [read_table(path) for path in (folder / OWN).glob("*.dat*")]
    assert {it["name"] for table in tables for it in table["solutions"]} == ALL - {"wide", "half"}

    changes = [it for file in api.manifest(tmp_path).files for it in file.manifest.changes]
    assert not any(it.waivers for it in changes)
    assert "wide" in {name for it in changes for name in it.warnings.get("slower-kernels", ())}
    record = json.loads((folder / OWN / "TensileLibrary.fatpack.json").read_text())
    published = json.loads(files("fatpack.manifests").joinpath("folder.schema.json").read_text())
    assert published == json.loads(json.dumps(json_schema(FolderManifest)))
    jsonschema.validate(record, published)
    assert record["fallback"]["slower"] == ["Float NT", "Half NT"] and str(tmp_path) not in str(record)

    checked, verified = api.check(tmp_path, "gfx1030,gfx1100"), api.verify(tmp_path)
    assert (
        checked.status == "ok" and "slower-kernels" in warnings(checked) and "waiver" not in warnings(checked)
    )
    assert verified.status == "ok" and not verified.problems
    assert api.add_target(tmp_path, "gfx1100").status == "nothing-to-do"
    api.restore(tmp_path)
    assert snapshot(tmp_path) == before


@slow
def test_other_added_gpus_go_on_sharing_the_donor_s_files(tmp_path):
    root = tmp_path / "root"
    folder = install(root, refused=("wide",))
    before = snapshot(root)
    fatpack("add-target", root, "gfx1031")
    fatpack("add-target", root, "gfx1032,gfx1100,gfx1010", "-o", tmp_path / "new")
    fatpack("add-target", root, "gfx1032,gfx1100,gfx1010")
    assert snapshot(root) == snapshot(tmp_path / "new")
    assert [usable(root, gpu) for gpu in ("gfx1031", "gfx1032", "gfx1100")] == [ALL, ALL, ALL - {"wide"}]
    assert all(targets(path) == [["gfx1030", "gfx1100"]] for path in (folder / OWN).glob("*co"))
    assert (folder / "TensileLibrary_lazy_gfx1100.dat").exists()
    fatpack("verify", root)
    fatpack("restore", root, "-o", tmp_path / "restored")
    assert "deleted the kernel files that fatpack had made" in fatpack("restore", root)
    assert snapshot(root) == before == snapshot(tmp_path / "restored")


@slow
def test_a_library_that_gained_the_gpu_earlier_is_sent_to_the_folder_later(tmp_path):
    install(tmp_path, refused=("wide",))
    before = snapshot(tmp_path)
    fatpack("add-target", tmp_path / LIBRARY, "gfx1100")
    fatpack("add-target", tmp_path, "gfx1100")
    assert usable(tmp_path, "gfx1100") == ALL - {"wide"}
    fatpack("verify", tmp_path)
    shutil.rmtree(tmp_path / FOLDER / OWN)
    report("check", tmp_path, "-t", "gfx1100", exit_code=1)
    (tmp_path / FOLDER / "TensileLibrary_lazy_gfx1100.dat").unlink()
    fatpack("add-target", tmp_path, "gfx1100")
    assert usable(tmp_path, "gfx1100") == ALL - {"wide"}
    fatpack("restore", tmp_path)
    assert snapshot(tmp_path) == before


@slow
def test_a_file_that_is_refused_as_a_whole_is_left_out(tmp_path):
    (path,) = install(tmp_path).glob("*Float*gfx1030.co")
    path.write_bytes(path.read_bytes()[:8] + b"\x09" + path.read_bytes()[9:])  # A version of the future.
    assert "version" in problems(report("add-target", tmp_path, "gfx1031"))["slower-kernels"]
    assert usable(tmp_path, "gfx1031") == ALL - {"wide", "narrow"}


@slow
def test_a_kernel_that_no_longer_fits_its_workgroup_is_not_chosen(tmp_path):
    folder = install(tmp_path, library=("gfx1100",), files=("gfx1100",))
    enlarge_half(folder, workgroup=[16, 16, 1])
    fatpack("add-target", tmp_path, "gfx1102")
    assert name_seen(tmp_path, "gfx1102") == "gfx1100"  # Its solution launches only 256 work-items.
    enlarge_half(folder, workgroup=[32, 32, 1])
    fatpack("add-target", tmp_path, "gfx1103")
    assert usable(tmp_path, "gfx1103") == ALL - {"half"}


@pytest.mark.parametrize(
    ("refused", "compiled", "words"),
    [
        (("half",), None, "no fallback kernel for Half NT"),
        pytest.param(
            ("half", "compiled_half"), "compiled_half", "compiled_half.*no fallback kernel", marks=slow
        ),
        pytest.param((HELPER,), None, "helper kernels", marks=slow),
    ],
)
def test_what_nothing_can_replace_is_refused(tmp_path, refused, compiled, words):
    install(tmp_path, refused=refused, kernels=KERNELS | {"Half": (("half",), compiled)})
    before = snapshot(tmp_path)
    with pytest.raises(api.RefusedError, match=f"{words}.*--allow partial"):
        api.add_target(tmp_path, "gfx1100")
    assert snapshot(tmp_path) == before
    said = warnings(api.add_target(tmp_path, "gfx1100", allow="partial"))
    assert "1 kernel could not" in said["trapped"] if HELPER in refused else "all such" in said["no-fallback"]
    assert usable(tmp_path, "gfx1100").isdisjoint(refused)


@slow
def test_a_replacement_for_some_sizes_only_is_said_to_be_one(tmp_path):
    install(tmp_path, refused=("half",), kernels=KERNELS | {"Half": (("half", "even"), None)})
    assert "Half NT, so some such" in problems(report("add-target", tmp_path, "gfx1100"))["no-fallback"]


@slow
def test_a_trap_is_not_left_where_the_tables_name_kernels_in_another_way(tmp_path):
    (path,) = install(tmp_path, refused=("wide",)).glob("*Float*gfx1030.dat")
    path.write_bytes(path.read_bytes().replace(b"wide", b"WIDE").replace(b"narrow", b"NARROW"))
    assert "do not say" in problems(report("add-target", tmp_path, "gfx1100", exit_code=3))["untranslatable"]


@slow
def test_a_rocblas_inside_another_library_is_never_shown_a_folder_s_name(tmp_path):
    install(tmp_path, refused=("wide",))
    (tmp_path / LIBRARY).rename(tmp_path / "lib/libapplication.so")
    assert "wide" in problems(report("add-target", tmp_path, "gfx1100", exit_code=3))["untranslatable"]


@pytest.mark.parametrize("layout", ["lazy", pytest.param("shared", marks=slow)])
def test_a_library_and_files_without_a_common_donor_each_take_their_own(tmp_path, layout):
    install(tmp_path, layout, library=("gfx1030",), files=("gfx1031",))
    before = snapshot(tmp_path)
    assert {it.state for it in api.check(tmp_path, "gfx1032").files} == {"fixable"}
    api.add_target(tmp_path, "gfx1032")
    assert name_seen(tmp_path, "gfx1032") == "gfx10301032" and usable(tmp_path, "gfx1032") == ALL
    assert api.check(tmp_path, "gfx1032").status == api.verify(tmp_path).status == "ok"
    api.restore(tmp_path)
    assert snapshot(tmp_path) == before

    (tmp_path / LIBRARY).rename(tmp_path / "lib/libapplication.so")
    with pytest.raises(api.RefusedError, match="no one donor serves both it and its kernel files"):
        api.add_target(tmp_path, "gfx1032")


@pytest.mark.parametrize("layout", ["shared", *(pytest.param(it, marks=slow) for it in ("lazy", "zlib"))])
def test_a_library_that_has_the_gpu_stays_as_it_is_and_gains_files(tmp_path, layout):
    folder = install(tmp_path, layout, library=("gfx1030", "gfx1031"), files=("gfx1030", "gfx1031"))
    for path in folder.glob("*gfx1031*"):  # A shared master keeps its row for the GPU.
        path.unlink()
    before = snapshot(tmp_path)
    assert [it.state for it in api.check(tmp_path, "gfx1031").files] == ["covered", "fixable"]
    assert api.add_target(tmp_path, "gfx1031", dry_run=True).status == "planned"
    api.add_target(tmp_path, "gfx1031")
    assert before.items() <= snapshot(tmp_path).items() and usable(tmp_path, "gfx1031") == ALL
    assert api.check(tmp_path, "gfx1031").status == "ok"
    api.restore(tmp_path)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("layout", ["lazy", pytest.param("shared", marks=slow)])
def test_the_gpu_s_own_files_are_preferred_to_the_donor_s(tmp_path, layout):
    folder = install(tmp_path, layout, files=("gfx1030", "gfx1102"))
    before = snapshot(tmp_path)
    answer = api.add_target(tmp_path, "gfx1102")
    assert [os.path.basename(it.path) for it in answer.files if it.added] == ["librocblas.so.4"]
    opened = {path.read_bytes() for path in choices(tmp_path, "gfx1102").values()}
    assert opened <= {path.read_bytes() for path in folder.glob("*gfx1102*co")}
    assert usable(tmp_path, "gfx1102") == ALL and api.check(tmp_path, "gfx1102").status == "ok"
    api.restore(tmp_path)
    assert snapshot(tmp_path) == before


@slow
@pytest.mark.parametrize(
    ("version", "is_warned"), [("", True), (".4.0.60002", True), (".4.1", False), (".5", False)]
)
def test_an_old_rocblas_is_said_to_miss_the_folder_under_its_variable(tmp_path, version, is_warned):
    install(tmp_path, library=("gfx1030", "gfx1031"))
    (tmp_path / LIBRARY).rename(tmp_path / f"lib/librocblas.so{version}")
    for answer in (api.add_target(tmp_path, "gfx1031"), api.check(tmp_path, "gfx1031")):
        assert ("library-path" in warnings(answer)) == is_warned


@slow
def test_a_folder_of_the_user_s_is_not_written_into(tmp_path):
    folder = install(tmp_path, library=("gfx1030", "gfx1031"))
    (folder / "gfx1031").mkdir()
    (folder / "gfx1031/TensileLibrary_lazy_gfx1031.dat").write_bytes(b"\x80")
    assert (
        "move its folder" in problems(report("add-target", tmp_path, "gfx1031", exit_code=3))["kernel-files"]
    )


@slow
def test_pruning_keeps_the_folder_only_for_its_gpu(tmp_path):
    root, donor, added = (tmp_path / name for name in ("root", "donor", "added"))
    install(root, refused=("wide",))
    before = snapshot(root).keys()
    fatpack("apply", root, "gfx1100", "--prune", "-o", tmp_path / "applied")
    fatpack("add-target", root, "gfx1100")
    fatpack("prune", root, "--for=gfx1030", "-o", donor)
    assert snapshot(donor).keys() == before and name_seen(donor, "gfx1100") == "gfx1100"
    fatpack("prune", root, "--for=gfx1100", "-o", added)
    for tree in (added, tmp_path / "applied"):
        assert usable(tree, "gfx1100") == ALL - {"wide"} and not list((tree / FOLDER).glob("*co"))
        assert {tuple(it) for it in targets(tree)} == {("gfx1100",)}
        fatpack("check", tree, "-t", "gfx1100")
        fatpack("verify", tree)
        report("restore", tree, exit_code=3)


@slow
@pytest.mark.parametrize("pattern", ["*Float*1100.dat", "*Float*1100.co", "Kernels*"])
def test_check_and_verify_notice_a_damaged_folder(tmp_path, pattern):
    folder = install(tmp_path, refused=("wide",))
    fatpack("add-target", tmp_path, "gfx1100")
    (path,) = (folder / OWN).glob(pattern)
    if path.suffix == ".dat":
        shutil.copy(folder / path.name.replace(OWN, "gfx1030"), path)
    else:
        path.unlink()
    assert path.name in problems(report("verify", tmp_path, exit_code=1))["kernel-files"]
    assert path.name in str(report("check", tmp_path, "-t", "gfx1100", exit_code=1)["problems"])


@slow
@pytest.mark.parametrize("layout", ["zlib", "zstd"])
@pytest.mark.parametrize("pattern", ["*Half*gfx1030.co", "*Half*fallback.dat*", "Kernels*"])
def test_check_misses_no_file_behind_a_compressed_master(tmp_path, layout, pattern):
    (path,) = install(tmp_path, layout).glob(pattern)
    assert api.check(tmp_path, "gfx1030").status == "ok"
    path.unlink()
    assert "missing" in str(api.check(tmp_path, "gfx1030").problems)


@slow
def test_a_shared_master_needs_the_hand_written_kernels_that_it_names(tmp_path):
    folder = install(tmp_path, "shared", library=("gfx1030", "gfx1031"), files=("gfx1030", "gfx1031"))
    (folder / "TensileLibrary_gfx1031.co").unlink()
    assert "TensileLibrary_gfx1031.co, which is missing" in str(api.check(tmp_path, "gfx1031").problems)
    api.add_target(tmp_path, "gfx1031")
    assert usable(tmp_path, "gfx1031") == ALL


@slow
def test_a_warning_is_given_once_for_all_kernel_files(tmp_path):
    folder = install(tmp_path)
    for path in folder.glob("*.co"):
        path.write_bytes(snippet.build("gfx1030", "v_dot2c_f32_f16 v1, v0, v0"))
    said = [it.message for it in api.add_target(tmp_path, "gfx1010").problems if it.code == "dot-rounding"]
    assert [message.partition(": ")[0] for message in said] == [str(folder)]


@slow
def test_the_copies_can_be_run_against_their_donors(tmp_path):
    install(tmp_path, refused=("wide",))
    for answer in (api.add_target(tmp_path, "gfx1100", validate=True), api.verify(tmp_path, run=True)):
        (file,) = (it for it in answer.files if it.path.endswith(f"Float_{OPERATION}_{OWN}.co"))
        assert answer.status != "failed" and [(run.target, run.kernels) for run in file.runs] == [
            ("gfx1100", 2)
        ]


@slow
@pytest.mark.parametrize("kind", ["wheel", "deb"])
def test_the_folder_is_made_and_deleted_inside_packages_too(tmp_path, kind):
    tree = tmp_path / "tree"
    install(tree, refused=("wide",))
    members = [(str(it.relative_to(tree)), it.read_bytes()) for it in sorted(tree.rglob("*")) if it.is_file()]
    if kind == "wheel":
        path = packages.wheel(tmp_path, members)
    else:
        names = ("lib", "lib/rocblas", FOLDER)
        folders = [(packages.tar_info(f"./{it}", type=b"5", mode=0o755), b"") for it in names]
        path = packages.deb(tmp_path / "a.deb", [*folders, *((f"./{name}", data) for name, data in members)])
    for command in (["add-target", path, tree, "gfx1100"], ["restore", path, tree]):
        fatpack(*command)
        root = tmp_path / command[0]
        if kind == "wheel":
            packages.validate_record(path)
            shutil.unpack_archive(path, root, "zip")
        else:
            assert packages.dpkg_install(path, root) == ""
        contents = [{name: it[1] for name, it in snapshot(each / "lib").items()} for each in (root, tree)]
        assert contents[0] == contents[1] and (root / FOLDER / OWN).exists() == (command[0] == "add-target")


@slow
def test_the_folder_has_its_parent_s_mode_and_goes_if_the_run_fails(tmp_path, monkeypatch):
    folder = install(tmp_path, library=("gfx1030", "gfx1031"))
    folder.chmod(0o775)
    before = snapshot(tmp_path)
    with monkeypatch.context() as patched:
        patched.setattr(journal.TreeChange, "commit", lambda self: 1 / 0)
        with pytest.raises(api.ToolError, match="ZeroDivisionError"):
            api.add_target(tmp_path, "gfx1031")
    assert snapshot(tmp_path) == before
    api.add_target(tmp_path, "gfx1031")
    assert (folder / "gfx1031").stat().st_mode == folder.stat().st_mode


def table_of(tree):
    solution = {"name": "k", "problemType": {}, "problemPredicate": {}, "sizeMapping": {"workGroup": [1]}}
    return Table("t", msgspec.msgpack.encode({"solutions": [solution | {"index": 1}], "library": tree}))


def test_a_decision_tree_stays_or_goes_as_a_whole():
    one, two, none = ({"type": "Single", "index": index} for index in (1, 2, -1))
    table = table_of({"type": "DecisionTree", "trees": [{"value": one}, {"value": two}], "nullValue": none})
    assert table.keeping({1, 2}).leaves() == {1, 2} and table.keeping({1}) is None


def test_a_table_of_an_unknown_form_is_not_edited():
    with pytest.raises(InputError, match="Granular"):
        table_of({"type": "Granular", "rows": []}).keeping({1})
    with pytest.raises(InputError, match="unknown way"):
        table_of({"value": "gfx1030", "type": "Processor"}).renamed("gfx1030", "gfx1031")
    with pytest.raises(InputError, match="not a table"):
        Table("t", b"\xc1").leaves()
