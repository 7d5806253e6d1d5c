"""PTX for a newer GPU, lowered for an older one."""

import json

import pytest

from tests.equipment import judges
from tests.equipment.command import fatpack, problems, report
from tests.equipment.cuda_builds import dump, fatbinary, ptx

NEEDS_SM_80 = "cp.async.commit_group;"
OTHERS = f"""
.func helper() {{ {NEEDS_SM_80} ret; }}
.visible .entry caller() {{ call helper, (); ret; }}
.visible .entry clustered()
.reqnctapercluster 2, 1, 1
{{ ret; }}
.visible .entry sound() {{ ret; }}
"""


def container(directory, text):
    (directory / "k.fatbin").write_bytes(fatbinary([("ptx", "sm_90", text)]))
    return directory / "k.fatbin"


def test_it_needs_the_waiver(tmp_path):
    refusal = report("add-target", container(tmp_path, ptx(target="sm_90")), "sm_75", exit_code=3)
    assert "--allow experimental" in problems(refusal)["no-route"]


@pytest.mark.parametrize(("version", "target"), [("9.0", "sm_61"), ("8.0", "sm_75"), ("9.0", "sm_75")])
def test_the_cubin_keeps_the_virtual_architecture_that_cub_reads(version, target, tmp_path):
    path = container(tmp_path, ptx(target="sm_90", version=version))
    assert "lowered" in problems(report("add-target", path, target, "--allow", "experimental"))
    ((name, cubin),) = dump(path, "cubin")
    (tmp_path / "cubin").write_bytes(cubin)
    description = judges.run(judges.nvidia_tool("cuobjdump"), "-elf", tmp_path / "cubin")
    assert name == target
    assert "Virtual SM: sm_90" in description or "flags=0x5a05" in description.replace(" ", ""), description[
        :1500
    ]


def test_only_the_kernels_that_need_what_is_missing_trap(tmp_path):
    path = container(tmp_path, ptx(NEEDS_SM_80, "sm_90", after=OTHERS))
    refusal = problems(report("add-target", path, "sm_75", "--allow", "experimental", exit_code=3))["ptxas"]
    assert "requires .target sm_" in refusal and "--allow partial" in refusal
    fatpack("add-target", path, "sm_75", "--allow", "experimental,partial")
    (change,) = json.loads(fatpack("manifest", path))["changes"]
    assert [each["kernel"] for each in change["trapped"]] == ["caller", "clustered", "first"]
    assert change["kernels"] == 4 and "helper" in change["trapped"][0]["reason"]

    trapping = ptx("trap;", after=".visible .entry sound() { ret; }")
    (tmp_path / "expected.ptx").write_bytes(trapping)
    fatpack("add-target", tmp_path / "expected.ptx", "sm_75", "-o", tmp_path / "expected.fatbin")
    for kernel in ("first", "sound"):
        assert code(path, kernel) == code(tmp_path / "expected.fatbin", kernel)
    assert code(path, "first") != code(path, "sound")


def code(path, kernel):
    path.with_suffix(".cubin").write_bytes(dump(path, "cubin")[0][1])
    return judges.run("llvm-readelf-22", f"--hex-dump=.text.{kernel}", path.with_suffix(".cubin"))


def test_ptx_that_is_simply_wrong_is_refused_and_not_trapped(tmp_path):
    path = container(tmp_path, ptx("nonsense;", "sm_90"))
    assert "ptxas" in problems(
        report("add-target", path, "sm_120", "--allow", "experimental,partial", exit_code=3)
    )
