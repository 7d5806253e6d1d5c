"""A marked DLL, under Wine."""

import pytest

import fatpack
from tests.equipment import kpack
from tests.equipment.packages import snapshot
from tests.equipment.windows import askers
from tests.views.test_host_view import seen


@pytest.mark.slow
def test_a_dispatching_dll_gets_its_archive_and_its_view(tmp_path):
    built = askers.build(tmp_path / "built.dll", askers.DIRECT, "-DGGML")
    files = {"bin/a.dll": kpack.marked(built.read_bytes(), kpack.marker("bin/a.dll"))}
    tree = kpack.put(tmp_path / "tree", files | kpack.archives({"bin/a.dll": [kpack.code("gfx1030")]}))
    before, dll = snapshot(tree), tree / "bin/a.dll"
    fatpack.add_target(tree, "gfx1031")
    assert kpack.names_in(tree / ".kpack/demo_gfx1031.kpack") == {("bin/a.dll#0", "gfx1031")}
    assert askers.outputs(("gfx1031", dll)) == [seen("gfx1031", "gfx1030")]
    assert fatpack.check(tree, "gfx1031").status == fatpack.verify(tree).status == "ok"
    fatpack.restore(tree)
    assert snapshot(tree) == before
