"""rocblas.dll and its kernel files, with the name that the DLL sees under Wine."""

import pytest

import fatpack as api
from tests.equipment.packages import snapshot
from tests.equipment.views import installs
from tests.equipment.windows.installs import install, name_seen
from tests.views.test_own_folders import ALL, usable


@pytest.mark.slow
@pytest.mark.parametrize(
    ("gpu", "options", "name", "kernels"),
    [
        ("gfx1031", {}, "gfx1030", ALL),
        ("gfx1031", {"layout": "shared"}, "gfx1030", ALL),
        ("gfx1100", {"refused": ("wide",)}, "gfx10301100", ALL - {"wide"}),
        ("gfx1031", {"files": ("gfx1031",)}, "gfx10301031", ALL),
        ("gfx1031", {"library": ("gfx1030", "gfx1031")}, "gfx1031", ALL),
    ],
    ids=["lazy", "shared", "fallback", "files only", "library only"],
)
def test_it_opens_files_with_code_for_the_added_gpu(tmp_path, monkeypatch, gpu, options, name, kernels):
    monkeypatch.setattr(installs, "name_seen", lambda *_: name)
    install(tmp_path, **options)
    before = snapshot(tmp_path)
    assert api.check(tmp_path, gpu).status != "ok"
    said = {it.code for it in api.add_target(tmp_path, gpu).problems}
    assert said <= {"slower-kernels", "translated", "own-folder"}
    assert name_seen(tmp_path, gpu) == name and usable(tmp_path, gpu) == kernels
    assert api.check(tmp_path, gpu).status == api.verify(tmp_path).status == "ok"
    api.restore(tmp_path)
    assert snapshot(tmp_path) == before


@pytest.mark.quick_share(1)
@pytest.mark.parametrize("files", ["gfx1031", "gfx1030"], ids=["own folder", "donor's files"])
@pytest.mark.parametrize("case", [str.upper, str.lower])
def test_the_case_of_a_name_makes_no_difference(tmp_path, case, files):
    usual, other = tmp_path / "usual", tmp_path / "other"
    for root in (usual, other):
        install(root, files=(files,))
    for path in sorted(other.rglob("*"), reverse=True):
        path.rename(path.with_name(case(path.name)))
    before = snapshot(other)

    def served(root):
        assert {it.code for it in api.add_target(root, "gfx1031").problems} <= {"own-folder"}
        assert api.check(root, "gfx1031").status == api.verify(root).status == "ok"
        code = {it.path: [image.target for image in it.fatbins[0].images] for it in api.inspect(root).files}
        return {str(it.relative_to(root)).lower(): code.get(str(it)) for it in root.rglob("*")}

    assert served(other) == served(usual)
    api.restore(other)
    assert snapshot(other) == before


def test_a_folder_that_windows_would_take_for_the_gpu_s_is_seen(tmp_path):
    folder = install(tmp_path, library=("gfx1031",), files=("gfx1031",))
    assert api.check(tmp_path, "gfx1031").status == "ok"
    (folder / "GFX1031").mkdir()
    (folder / "GFX1031/TensileLibrary_lazy_gfx1031.dat").write_bytes(b"")
    assert "kernel-files" in [it.code for it in api.check(tmp_path, "gfx1031").problems]
