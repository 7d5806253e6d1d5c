"""A repository of packages, on local workers and on a real Dask cluster."""

import json
import shutil
import subprocess

import pytest

from tests.equipment import bundles, corpus, packages
from tests.equipment.cluster import Cluster, wait_for
from tests.equipment.command import COMMAND, problems, report

OPTIONS = ["--target=gfx1103", "--compress"]


@pytest.fixture
def repository(tmp_path):
    root = tmp_path / "pool"
    for number in range(3):
        kernels = bundles.small_bundle("gfx1030", body=f"s_nop {number}")
        packages.wheel(root / "wheels" / str(number), [("k.hipfb", kernels)])
    packages.deb(root / "main/d/demo.deb", [("./k.hipfb", bundles.small_bundle("gfx1030"))], ".xz")
    packages.deb(root / "main/d/doc.deb", [("./readme", b"text")])
    shutil.copy(corpus.archive("gafime-rocm"), root / "wheels")
    (root / "Packages").write_text("an index")
    return root


def statuses(answer):
    return {file["path"]: file["status"] for file in answer["files"]}


def test_a_bad_package_costs_only_itself_and_a_second_run_does_only_what_is_left(repository, tmp_path):
    out, cache = tmp_path / "out", tmp_path / "cache"
    (repository / "cut.whl").write_bytes(b"PK\x03\x04 and no more")
    packages.deb(repository / "vega.deb", [("./k.hipfb", bundles.small_bundle("gfx906"))])
    command = ["batch", repository, *OPTIONS, "-o", out, "--cache-dir", cache]
    first = report(*command, exit_code=4)
    failed = {name: status for name, status in statuses(first).items() if status != "ok"}
    assert failed == {"cut.whl": "bad-input", "vega.deb": "refused", "main/d/doc.deb": "nothing-to-do"}
    assert json.loads((out / "fatpack-batch.json").read_text())["files"] == first["files"]
    assert packages.targets(out / "main/d/demo.deb") == [["gfx1030", "gfx1103"]]
    assert len(list((cache / "jobs").iterdir())) == 5 and not (out / "vega.deb").exists()

    (repository / "cut.whl").unlink()
    packages.deb(repository / "vega.deb", [("./k.hipfb", bundles.small_bundle("gfx1030"))])
    packages.deb(repository / "main/d/doc.deb", [("./readme", b"other text")])
    (out / "main/d/demo.deb").write_bytes(b"damaged")
    second = report(*command)
    assert statuses(second).keys() - set(second["resumed"]) == {
        "vega.deb",
        "main/d/doc.deb",
        "main/d/demo.deb",
    }
    assert report(*command, "--level=3")["resumed"] == []


def test_a_killed_batch_goes_on_from_where_it_was(repository, tmp_path):
    command = ["batch", repository, *OPTIONS, "-j1", "-o", tmp_path / "out"]
    with subprocess.Popen([COMMAND, *command], stderr=subprocess.DEVNULL) as process:
        wait_for((tmp_path / "out/fatpack-batch.json").exists)
        process.kill()
    answer = report(*command)
    assert 0 < len(answer["resumed"]) < len(answer["files"]) == 6


@pytest.mark.slow
def test_a_cluster_gives_the_local_bytes_though_a_worker_is_killed_and_another_is_unfit(repository, tmp_path):
    report("batch", repository, *OPTIONS, "-o", tmp_path / "local")
    other = tmp_path / "other/llvmlite-0.1.dist-info"
    other.mkdir(parents=True)
    (other / "METADATA").write_text("Name: llvmlite\nVersion: 0.1\n")
    with Cluster(tmp_path) as cluster:
        command = ["batch", repository, *OPTIONS, "--no-cache", "--scheduler", cluster.address, "-o"]
        unfit = cluster.add_worker(PYTHONPATH=str(other.parent))
        assert "llvmlite 0.1" in problems(report(*command, tmp_path / "none", exit_code=5))["worker-rejected"]

        victim, _ = cluster.add_worker(), cluster.add_worker()
        assert unfit in problems(report(*command, tmp_path / "calm"))["worker-rejected"]
        with subprocess.Popen([COMMAND, *command, tmp_path / "killed"], stderr=subprocess.DEVNULL) as process:
            wait_for(lambda: cluster.client.processing()[victim])
            cluster.kill(victim)
        assert process.returncode == 0
        assert cluster.client.run(lambda dask_worker: dask_worker.state.executed_count)[unfit] == 0
    local = packages.snapshot(tmp_path / "local")
    assert packages.snapshot(tmp_path / "calm") == local == packages.snapshot(tmp_path / "killed")


@pytest.mark.parametrize("options", [["gfx1031"], ["-o", "out"], ["gfx1031", "-o", "pool"]])
def test_usage_errors(repository, options):
    assert report("batch", "pool", *options, exit_code=2, cwd=repository.parent)["status"] == "usage-error"
