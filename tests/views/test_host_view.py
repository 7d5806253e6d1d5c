"""What a library is told about its GPU, in every link style and after the packagers' tools."""

import sys

import pytest

import fatpack as api
from fatpack.formats.host.view import table
from tests.equipment import bundles, judges, mock_gpu, views
from tests.equipment.command import fatpack, problems, report
from tests.equipment.host_fixtures import LLD, TOOLS, new_complaints

FIXED = "-fno-pie -no-pie"
STYLES = {
    "bfd": "-shared",
    "bfd-now": "-shared -Wl,-z,now",
    "bfd-no-plt": "-shared -fno-plt",
    "bfd-ibt": "-shared -fcf-protection -Wl,-z,ibtplt",
    "bfd-relr": "-shared -Wl,-z,pack-relative-relocs",
    "bfd-rx": "-shared -Wl,-z,noseparate-code",
    "bfd-address": "-shared -DADDRESS",
    "bfd-pointer": "-shared -DPOINTER",
    "bfd-large": "-shared -mcmodel=large",
    "bfd-pie": "-pie -fPIE",
    "bfd-fixed": FIXED,
    "bfd-fixed-address": f"{FIXED} -DADDRESS",
    "bfd-fixed-pointer": f"{FIXED} -DPOINTER",
    "gold": "-shared -fuse-ld=gold",
    "gold-fixed": f"{FIXED} -fuse-ld=gold",
    "lld": f"-shared {LLD}",
    "lld-no-plt": f"-shared {LLD} -fno-plt",
    "lld-pointer": f"-shared {LLD} -DPOINTER",
    "lld-retpoline": f"-shared {LLD} -Wl,-z,retpolineplt",
    "lld-pie": f"-pie -fPIE {LLD}",
    "mold": "-shared -fuse-ld=mold",
}


def seen(gpu, donor, settings="", numbers=("10.3", 1030)):
    version, architecture = numbers
    return [
        f"{donor}{settings}|{gpu} as {donor}|{version}",
        f"chose {int(donor == 'gfx1030')}",
        f"{donor}{settings}|{version}|{architecture}",
        f"{version}|{version}|{f'{gpu} as'[:7]}|wave 87",
        "status 101",
        "caught",
    ]


def told(path, gpu, style="-shared"):
    return views.output(gpu, f"{path}:report" if "-shared" in style else path)


@pytest.mark.parametrize("style", STYLES.values(), ids=STYLES)
def test_only_an_added_gpu_is_shown_as_its_donor(tmp_path, style):
    original = views.build(tmp_path / "original", *style.split())
    path = views.build(tmp_path / "changed", *style.split())
    others = {gpu: told(original, gpu, style) for gpu in ("gfx1030", "gfx103", "gfx10311")}
    assert others["gfx1030"][0] == "gfx1030|Real Radeon with a long name|77.88"
    assert api.add_target(path, "gfx1031").files[0].host_view == {"gfx1031": "gfx1030"}
    if "mold" not in style:  # eu-elflint misjudges its .bss.
        assert not new_complaints(path, original)
    for tool in (None, "strip", "patchelf"):
        if tool:
            judges.run(*TOOLS[tool], path)
        assert told(path, "gfx1031", style) == seen("gfx1031", "gfx1030")
        assert api.verify(path).status == "ok"
    assert {gpu: told(path, gpu, style) for gpu in others} == others
    assert not api.restore(path).files[0].exact
    assert told(path, "gfx1031", style) == told(original, "gfx1031", style)
    assert ".fatpack.text" not in judges.run("readelf", "-SW", path)


@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize("style", ["bfd", "lld-pointer"])
def test_a_view_is_made_and_extended_around_other_tools(tmp_path, tool, style):
    path = views.build(tmp_path / "library", *STYLES[style].split())
    for gpu in ("gfx1031", "gfx1032"):
        judges.run(*TOOLS[tool], path)
        api.add_target(path, gpu)
    judges.run(*TOOLS[tool], path)
    for gpu in ("gfx1031", "gfx1032"):
        assert told(path, gpu) == seen(gpu, "gfx1030")


def test_the_manifest_follows_additions_pruning_and_restoring(tmp_path):
    path = views.build(tmp_path / "library", "-shared", bundle=bundles.small_bundle("gfx900", "gfx1030"))
    original = path.read_bytes()

    def donors():
        view = report("manifest", path)["files"][0]["manifest"]["host_view"]
        return view and view["donors"]

    assert "library will take this GPU for a gfx1030" in fatpack("add-target", path, "gfx1100")
    fatpack("add-target", path, "gfx90c")
    assert donors() == {"gfx1100": "gfx1030", "gfx90c": "gfx900"}
    assert told(path, "gfx90c:xnack-") == seen("gfx90c", "gfx900", ":xnack-", ("9.0", 900))
    assert told(path, "gfx1100") == seen("gfx1100", "gfx1030")
    fatpack("restore", path, "-o", tmp_path / "restored")
    assert (tmp_path / "restored").read_bytes() == original

    fatpack("prune", path, "--remove=gfx90c", "--in-place")
    assert donors() == {"gfx1100": "gfx1030"} and told(path, "gfx90c")[0].startswith("gfx90c|Real")
    fatpack("prune", path, "--for=gfx1100", "-o", tmp_path / "alone")
    fatpack("compress", tmp_path / "alone", "--in-place")
    assert told(tmp_path / "alone", "gfx1100") == seen("gfx1100", "gfx1030")
    fatpack("prune", path, "--remove=gfx1100", "--in-place")
    assert donors() is None and told(path, "gfx1100")[0].startswith("gfx1100|Real")
    fatpack("add-target", path, "gfx1031")
    assert told(path, "gfx1031") == seen("gfx1031", "gfx1030")


def test_a_damaged_view_is_noticed(tmp_path):
    path = views.build(tmp_path / "library", "-shared")
    fatpack("add-target", path, "gfx1031")
    path.write_bytes(path.read_bytes().replace(b"gfx1031 as", b"gfx1032 as"))
    assert "host-view-changed" in problems(report("verify", path, exit_code=1))
    assert "host-view-changed" in problems(report("check", path, "-t", "gfx1031", exit_code=1))


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("order", [1, -1], ids=["viewed first", "viewed last"])
def test_no_other_library_defeats_or_inherits_the_view(tmp_path, order, level):
    viewed, other = (views.build(tmp_path / it, "-shared", level, source="templates.cpp") for it in "ab")
    fatpack("add-target", viewed, "gfx1031")
    calls = [f"{viewed}:report", f"{other}:report"][::order]
    assert views.output("gfx1031", *calls) == ["1030", "-1"][::order]


@pytest.mark.parametrize("options", ["", "-O0", "-fno-plt", f"{LLD} -s", "-Wl,-z,ibtplt -s", "-fuse-ld=mold"])
def test_a_compiler_is_still_given_the_real_name(tmp_path, options):
    path = views.build(
        tmp_path / "library", "-shared", "-DCOMPILES", *options.split(), source="templates.cpp"
    )
    assert "host-view-limited" in problems(report("add-target", path, "gfx1031"))
    assert views.output("gfx1031", f"{path}:report", f"{path}:compile") == ["1030", "--offload-arch=gfx1031"]


@pytest.mark.parametrize(
    ("field", "warning", "sees_donor"),
    [("NEW_MAJOR", "host-view-limited", "1"), ("NEW_NAME", "host-dispatch", "0")],
)
def test_a_library_s_parts_do_not_go_by_two_names(tmp_path, field, warning, sees_donor):
    path = views.build(tmp_path / "library", "-shared", f"-DFIELD={field}", source="two_askers.cpp")
    assert warning in problems(report("add-target", path, "gfx1031"))
    assert views.output("gfx1031", f"{path}:report") == [sees_donor]


def test_the_offsets_are_those_of_amd_s_runtime(tmp_path):
    path = views.build(tmp_path / "library", "-shared", "-DREAL_RUNTIME", hip=mock_gpu.build.hip_library())

    def really_told(gpu):
        lines = mock_gpu.run([sys.executable, "-c", views.CLIENT, f"{path}:report"], gpu).stdout.splitlines()
        return (
            lines[0].split("|")[::2],
            lines[1],
            lines[2].split("|")[:2],
            lines[3].split("|")[:2],
            lines[3][-7:],
        )

    on_the_donor = really_told("gfx1030")
    assert on_the_donor == (["gfx1030", "10.3"], "chose 1", ["gfx1030", "10.3"], ["10.3", "10.3"], "wave 32")
    assert really_told("gfx1151")[0] == ["gfx1151", "11.5"]
    fatpack("add-target", path, "gfx1151,gfx1010")
    assert really_told("gfx1151") == really_told("gfx1010") == on_the_donor


@pytest.mark.parametrize(
    ("gpu", "donor", "shown"),
    [
        ("gfx1010:xnack-", "gfx1030", "gfx1030"),
        ("gfx906:sramecc+:xnack-", "gfx900", "gfx900:xnack-"),
        ("gfx906:xnack-", "gfx900", "gfx900:xnack-"),
        ("gfx90c", "gfx900", "gfx900"),
        ("gfx942:sramecc+:xnack-", "gfx90a", "gfx90a:sramecc+:xnack-"),
    ],
)
def test_the_donor_is_shown_only_with_settings_that_it_has(tmp_path, monkeypatch, gpu, donor, shown):
    rows = table.encode({gpu.partition(":")[0]: donor})
    monkeypatch.setattr(table, "encode", lambda *_: rows)
    path = views.build(tmp_path / "library", "-shared")
    api.add_target(path, "gfx1031")
    assert told(path, gpu)[0].partition("|")[0] == shown
