"""A library in one wheel, and its archives in others."""

import shutil
import sys
import zipfile
from pathlib import Path

import pytest

import fatpack
from fatpack.api.settings import Settings
from fatpack.core.errors import UsageError
from tests.equipment import judges, kpack, packages
from tests.equipment.views import installs
from tests.kpack.test_trees import name_seen

NEW = "demo_device_gfx1031-1.0-py3-none-linux_x86_64.whl"


def metadata(wheel):
    with zipfile.ZipFile(wheel) as opened:
        return opened.read(f"{wheel.name.partition('-py3')[0]}.dist-info/METADATA").decode().splitlines()


def install(folder, *wheels):
    judges.run(
        sys.executable, "-m", "pip", "install", "--no-index", "--no-compile", "--target", folder, *wheels
    )
    return folder


def recorded(site):
    rows = (line.split(",") for it in site.glob("*.dist-info/RECORD") for line in it.read_text().splitlines())
    return {path: f"{path},{digest},{size}\n" for path, digest, size in rows if digest}


def assert_records_true(site):
    files = (it for it in (site / "_demo").rglob("*") if it.is_file())
    actual = {
        (name := it.relative_to(site).as_posix()): packages.record_row(name, it.read_bytes()) for it in files
    }
    assert {name: row for name, row in recorded(site).items() if name.startswith("_demo/")} == actual


def test_a_new_device_wheel_installs_beside_its_donor(wheels, tmp_path):
    host, donor = wheels
    before = [it.read_bytes() for it in wheels]
    assert [fatpack.check(it, "gfx1030").status for it in (host, wheels)] == ["failed", "ok"]
    report = fatpack.add_target(wheels, "gfx1031")
    new = host.with_name(NEW)
    assert [it.output for it in report.outputs] == [str(host), str(donor), str(new)]
    assert donor.read_bytes() == before[1]
    assert {"Name: demo-device-gfx1031", "Requires-Dist: demo==1.0"} <= set(metadata(new))
    packages.validate_record(new)
    assert fatpack.check([host, new], "gfx1031").status == fatpack.verify([*wheels, new]).status == "ok"
    assert fatpack.add_target([*wheels, new], "gfx1031").status == "nothing-to-do"

    site = install(tmp_path / "site", *wheels, new)
    assert_records_true(site)
    assert name_seen(site / "_demo/lib/liba.so", "gfx1031") == "gfx1030"
    assert fatpack.check(site, ["gfx1030", "gfx1031"]).status == "ok"

    assert "would-be-empty" in [it.code for it in fatpack.restore([*wheels, new]).problems]
    assert [it.read_bytes() for it in wheels] == before


def test_an_environment_keeps_its_records_true(wheels, tmp_path):
    site = tmp_path / "site"
    for wheel in wheels:
        shutil.unpack_archive(wheel, site, "zip")
    before = packages.snapshot(site)
    fatpack.add_target(site, "gfx1031")
    assert_records_true(site)
    assert (
        "_demo/.kpack/demo_gfx1031.kpack" in (site / "demo_device_gfx1030-1.0.dist-info/RECORD").read_text()
    )
    fatpack.restore(site)
    assert packages.snapshot(site) == before


def test_requirements_follow_the_gpu(tmp_path):
    files = kpack.archives({"lib/liba.so": [kpack.code("gfx1030")]}) | {"lib/gfx1030.db": b"tuned"}
    donor = kpack.wheel(tmp_path, "demo-device-gfx1030", files, "Requires-Dist: base-device-gfx1030 == 2")
    fatpack.add_target(donor, "gfx1031")
    needs = [it for it in metadata(tmp_path / NEW) if it.startswith("Requires")]
    assert needs == ["Requires-Dist: base-device-gfx1031 == 2", "Requires-Dist: demo-device-gfx1030==1.0"]


def test_the_publishers_wheel_is_never_replaced(wheels):
    other = kpack.archives({"lib/libz.so": [kpack.code("gfx1031")]}, "other")
    theirs = kpack.wheel(wheels[0].parent, "demo-device-gfx1031", other)
    before = packages.snapshot(theirs.parent)
    with pytest.raises(UsageError, match="fatpack did not make it"):
        fatpack.add_target(wheels, "gfx1031")
    assert packages.snapshot(theirs.parent) == before
    fatpack.add_target([*wheels, theirs], "gfx1031")
    assert fatpack.check([wheels[0], theirs], "gfx1031").status == "ok"
    packages.validate_record(theirs)


def test_a_wheel_with_its_own_archives_is_not_served_by_its_alternative(tmp_path):
    library = {"lib/liba.so": kpack.small_library(tmp_path, "a")}
    one, other = (
        kpack.wheel(tmp_path / gpu, "demo", library | kpack.archives({"a": [kpack.code(gpu)]}))
        for gpu in ("gfx1030", "gfx1031")
    )
    assert [it.state for it in fatpack.check([one, other], "gfx1031").files] == ["fixable", "covered"]


def test_a_host_wheel_with_a_local_version_goes_with_the_publishers_device_wheels(wheels, tmp_path):
    files = kpack.archives({"lib/liba.so": [kpack.code("gfx906")]})
    same, later = (kpack.wheel(tmp_path, "demo-device-gfx906", files, version=it) for it in ("1.0", "2.0"))
    report = fatpack.add_target(wheels, "gfx1031", output=tmp_path / "out", local_version="mine")
    results = [it.output for it in report.outputs]
    assert [fatpack.check([*results, it], "gfx906").status for it in (same, later)] == ["ok", "failed"]


def test_apply_and_prune_reach_across_wheels(wheels, tmp_path):
    report = fatpack.apply(wheels, Settings(targets=("gfx1031",), prune=True), output=f"{tmp_path / 'out'}/")
    results = [it.output for it in report.outputs]
    assert len(results) == 2 and fatpack.check(results, "gfx1031", only=True).status == "ok"
    assert fatpack.verify(results).status == "ok"


@pytest.mark.slow
def test_batch_takes_a_host_wheel_with_its_device_wheels(wheels, tmp_path):
    pool, out, settings = wheels[0].parent, tmp_path / "out", Settings(targets=("gfx1031",))
    other = kpack.archives({"lib/liba.so": [kpack.code("gfx906")]})
    kpack.wheel(pool / "vega", "demo-device-gfx906", other)
    report = fatpack.batch(pool, settings, output=out, jobs=1)
    assert [[it.target for it in each.added] for each in report.files] == [["gfx1031"], [], []]
    results = [out / it.output for it in report.files]
    assert results[2].parent.name == "vega" and fatpack.check(results, "gfx1031").status == "ok"
    assert len(fatpack.batch(pool, settings, output=out, jobs=1).resumed) == 3
    results[1].unlink()
    assert not fatpack.batch(pool, settings, output=out, jobs=1).resumed
    assert fatpack.check(results, "gfx1031").status == "ok"


@pytest.mark.slow
def test_pins_follow_a_local_version(tmp_path):
    version, library = "1.0+rocm7.14", kpack.small_library(tmp_path, "a", "-DGGML")
    files, pin = kpack.archives({"a": [kpack.code("gfx1030")]}), f"== {version} ; python_version > '3'"
    wheels = [
        kpack.wheel(tmp_path, project, own, *(f"Requires-Dist: {it} {pin}" for it in needs), version=version)
        for project, own, needs in (
            ("demo", {"lib/liba.so": library}, ["Base.Device_gfx1030"]),
            ("demo-device-gfx1030", files, ["demo", "base-device-gfx1030"]),
            ("base-device-gfx1030", kpack.archives({"b": [kpack.code("gfx1030")]}, "base"), []),
        )
    ]
    report = fatpack.add_target(wheels, "gfx1031", output=tmp_path / "out", local_version="mine")
    results = [it.output for it in report.outputs]
    assert len(results) == 5 and fatpack.check(install(tmp_path / "site", *results), "gfx1031").status == "ok"
    fatpack.restore(results[0], output=f"{tmp_path / 'back'}/")
    assert (tmp_path / "back" / wheels[0].name).read_bytes() == wheels[0].read_bytes()


def test_rocblas_and_its_kernel_files_gain_a_gpu_together(tmp_path):
    installs.install(tree := tmp_path / "tree")
    library = kpack.marked((tree / installs.LIBRARY).read_bytes(), kpack.marker(installs.LIBRARY))
    files = {f"{installs.FOLDER}/{it.name}": it.read_bytes() for it in (tree / installs.FOLDER).iterdir()}
    files |= kpack.archives({installs.LIBRARY: [kpack.code("gfx1030")]})
    wheels = (
        kpack.wheel(tmp_path, "demo", {installs.LIBRARY: library}),
        kpack.wheel(tmp_path, "demo-device-gfx1030", files),
    )
    applied = fatpack.apply(wheels, Settings(targets=("gfx1031",)), output=tmp_path / "applied")
    assert "kernel-files" not in [it.code for it in applied.problems]
    report = fatpack.add_target(wheels, "gfx1031", output=tmp_path / "out", local_version="mine")
    *_, new = results = [Path(it.output) for it in report.outputs]
    assert new.name == NEW.replace("1.0", "1.0+mine") and fatpack.check(results, "gfx1031").status == "ok"
    expected = {
        "Name: demo-device-gfx1031",
        "Version: 1.0+mine",
        "Requires-Dist: demo-device-gfx1030==1.0+mine",
    }
    assert expected <= set(metadata(new))
    packages.validate_record(new)
