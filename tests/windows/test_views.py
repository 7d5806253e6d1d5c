"""What a DLL is told about its GPU under Wine, and what LLVM and lief make of its tables."""

import re
import struct

import lief
import pytest

import fatpack as api
from fatpack import dispatch
from fatpack.formats.source import Source
from fatpack.scan.files import scan
from tests.equipment import bundles, judges, released, views, windows
from tests.equipment.command import problems, report
from tests.equipment.windows import askers
from tests.equipment.windows.askers import DIRECT, RUNTIME
from tests.views.test_host_view import seen

EXCEPTIONS = 3  # The number of that directory.
GUARD = "-Xclang -cfguard /guard:cf"
STYLES = {
    "calls": DIRECT,
    "stubs": "",
    "unoptimised": f"{DIRECT} -O0",
    "loaded": f"{DIRECT} -DADDRESS",
    "address of a stub": "-DADDRESS",
    "pointer": "-DPOINTER",
    "delayed": f"{DIRECT} /delayload:{RUNTIME}",
    "delayed stubs": f"/delayload:{RUNTIME}",
    "delayed and loaded": f"{DIRECT} -DADDRESS /delayload:{RUNTIME}",
    "guarded": f"{DIRECT} -DADDRESS {GUARD}",
    "guarded with wide rows": f"{DIRECT} -DADDRESS {GUARD} /guard:ehcont /cetcompat",
    "large alignment": f"{DIRECT} /filealign:4096 /debug",
}


def listed(path, option, pattern):
    """The addresses that llvm-readobj prints, without the base."""
    base, text = lief.parse(path).imagebase, judges.run("llvm-readobj-22", option, path)
    return [int(it, 16) - base for it in re.findall(pattern, text)]


def assert_tables_agree(path, original):
    """The view's functions follow the old ones in the exception directory, and in the guard's table."""
    windows.assert_sound(path, original)
    new = lief.PE.parse(path, lief.PE.ParserConfig.all)
    view = new.get_section(".fatpack")
    span = range(view.virtual_address, view.virtual_address + view.virtual_size)
    before, after = (listed(it, "--unwind", r"(?m)^    StartAddress: .*\((\w+)\)") for it in (original, path))
    assert after == sorted(after) == [it.rva_start for it in new.exceptions]
    assert after[: len(before)] == before and {it in span for it in after[len(before) :]} == {True}
    if new.optional_header.has(lief.PE.OptionalHeader.DLL_CHARACTERISTICS.GUARD_CF):
        targets = [it.rva for it in new.load_configuration.guard_cf_functions]
        assert (
            targets
            == sorted(targets)
            == listed(path, "--coff-load-config", r"(?m)^  (0x\w+)")[: len(targets)]
        )
        unchanged = lief.parse(original)
        old = [it.rva for it in unchanged.load_configuration.guard_cf_functions]
        code = judges.run("llvm-objdump-22", "-d", "--section=.text", path)
        taken = {int(it, 16) - new.imagebase for it in re.findall(r"leaq.*# (0x\w+)", code)}.intersection(
            span
        )
        assert taken and taken <= set(targets) and targets[: len(old)] == old
        assert not any(it % 16 for it in targets[len(old) :])


@pytest.mark.parametrize(
    "styles",
    [["calls", "guarded"], pytest.param(list(STYLES), marks=pytest.mark.slow)],
    ids=["two styles", "all"],
)
def test_only_an_added_gpu_is_shown_as_its_donor(tmp_path, styles):
    pairs = [
        [askers.build(tmp_path / f"{name} {kind}.dll", "-DGGML", *STYLES[name].split()) for kind in "ab"]
        for name in styles
    ]
    for original, path in pairs:
        assert api.add_target(path, "gfx1031").files[0].host_view == {"gfx1031": "gfx1030"}
        assert api.verify(path).status == api.check(path, targets="gfx1031").status == "ok"
        assert_tables_agree(path, original)
    gpus = ("gfx1031", "gfx1030", "gfx10311")
    calls = [(gpu, path) for pair in pairs for path in pair for gpu in gpus]
    told = dict(zip(calls, askers.outputs(*calls), strict=True))
    for original, path in pairs:
        assert told["gfx1031", original][:2] == ["gfx1031|Real Radeon with a long name|77.88", "chose 0"]
        assert told["gfx1031", path] == seen("gfx1031", "gfx1030"), path
        assert all(told[gpu, path] == told[gpu, original] for gpu in gpus[1:])
        assert api.restore(path).files[0].exact and path.read_bytes() == original.read_bytes()


def first_line(gpu, path):
    return askers.outputs((gpu, path))[0][0]


def test_an_exception_needs_the_view_s_unwind_data(tmp_path):
    """The control for "caught" above: with the old exception directory, the handler is never reached."""
    original, path = (askers.build(tmp_path / name, DIRECT) for name in ("a.dll", "b.dll"))
    api.add_target(path, "gfx1031")
    content = bytearray(path.read_bytes())
    at = windows.directory_offset(content, EXCEPTIONS)
    content[at : at + 8] = original.read_bytes()[at : at + 8]
    path.write_bytes(content)
    assert askers.output_of_a_crash("gfx1031", path) == seen("gfx1031", "gfx1030")[:-1]
    assert "host-view-changed" in [it.code for it in api.verify(path).problems]


@pytest.mark.slow
@pytest.mark.parametrize("options", [DIRECT, "/fixed"], ids=["calls", "stubs at a fixed address"])
def test_a_program_has_a_view_too(tmp_path, options):
    original, path = (askers.build(tmp_path / name, options) for name in ("a.exe", "b.exe"))
    api.add_target(path, "gfx1031")
    assert_tables_agree(path, original)
    assert askers.program_output("gfx1031", path) == seen("gfx1031", "gfx1030")


def test_a_jump_that_ends_a_function_keeps_a_form_that_windows_knows(tmp_path):
    path = askers.build(tmp_path / "a.dll", DIRECT, "-DENDS_IN_A_JUMP", source=windows.HERE / "unusual.cpp")
    assert re.search(r"\b48 ff 25 ", judges.run("llvm-objdump-22", "-d", "--section=.text", path))
    api.add_target(path, "gfx1031")
    code = judges.run("llvm-objdump-22", "-d", "--section=.text", path)
    assert re.search(r"popq.*\n\w+: e9 .*\n.*nop\n.*nop", code)


@pytest.mark.slow
def test_the_view_follows_additions_pruning_and_restoring(tmp_path):
    bundle, options = bundles.small_bundle("gfx900", "gfx1030"), STYLES["guarded"].split()
    original, path = (askers.build(tmp_path / it, *options, bundle=bundle) for it in ("a.dll", "b.dll"))
    for gpu in ("gfx1100", "gfx90c"):
        report("add-target", path, gpu)
    assert_tables_agree(path, original)
    assert askers.outputs(("gfx90c:xnack-", path), ("gfx1100", path)) == [
        seen("gfx90c", "gfx900", ":xnack-", ("9.0", 900)),
        seen("gfx1100", "gfx1030"),
    ]
    api.restore(path, output=tmp_path / "restored.dll")
    assert (tmp_path / "restored.dll").read_bytes() == original.read_bytes()

    api.prune(path, remove="gfx90c", in_place=True)
    api.compress(path, in_place=True)
    lines = [it[0] for it in askers.outputs(("gfx90c", path), ("gfx1100", path))]
    assert lines[0].startswith("gfx90c|Real") and lines[1] == seen("gfx1100", "gfx1030")[0]
    api.prune(path, remove="gfx1100", output=tmp_path / "pruned.dll")
    assert not api.restore(path).files[0].exact
    for plain in (path, tmp_path / "pruned.dll"):
        windows.assert_sound(plain, original)  # With its code and exception directory as they were.
    assert askers.outputs(("gfx1100", path)) == askers.outputs(("gfx1100", original))
    api.add_target(path, "gfx1031")
    assert_tables_agree(path, original)
    assert askers.outputs(("gfx1031", path)) == [seen("gfx1031", "gfx1030")]


@pytest.mark.parametrize(
    "is_used", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["full", "followed"]
)
def test_the_section_table_grows(tmp_path, is_used):
    """Bytes that follow it, as bound imports do, stay where they are."""
    options = [DIRECT, "/debug", "-DSECTIONS"]
    original = askers.build(tmp_path / "a.dll", *options, source=windows.HERE / "unusual.cpp")
    content, binary = bytearray(original.read_bytes()), lief.parse(original)
    end = windows.directory_offset(content, 16) + 40 * len(binary.sections)
    assert 0 < binary.sizeof_headers - end < 3 * 40
    content[end] = is_used
    for each in (original, path := tmp_path / "b.dll"):
        each.write_bytes(content)
    api.add_target(path, "gfx1031")
    assert_tables_agree(path, original)
    assert lief.parse(path).optional_header.sizeof_headers > binary.sizeof_headers
    assert not is_used or path.read_bytes()[end] == 1
    assert first_line("gfx1031", path) == "gfx1030"
    assert api.restore(path).files[0].exact


@pytest.mark.quick_share(2)
@pytest.mark.parametrize(
    ("option", "reason"),
    [
        ("-DLOOKS_UP", "GetProcAddress"),
        ("-DLOOKS_UP_TOO", "GetProcAddress"),
        ("-DPUSHES_SLOT", "in an unknown way"),
        ("-DTAKES_SLOT", "in an unknown way"),
        ("-DKEEPS_SLOT", "keeps the address"),
    ],
)
def test_a_call_that_could_bypass_the_view_is_refused_unless_waived(tmp_path, option, reason):
    path = askers.build(tmp_path / "a.dll", DIRECT, option, source=windows.HERE / "unusual.cpp")
    with pytest.raises(api.RefusedError, match=reason):
        api.add_target(path, "gfx1031")
    assert "host-dispatch" in [it.code for it in api.check(path, targets="gfx1031").problems]
    assert not api.add_target(path, "gfx1031", allow="host-dispatch").files[0].host_view


def test_an_import_by_number_is_refused(tmp_path):
    path = askers.build(tmp_path / "a.dll", DIRECT, "-DGGML")
    binary, content = lief.parse(path), bytearray(path.read_bytes())
    (library,) = (it for it in binary.imports if it.name == RUNTIME)
    struct.pack_into("<Q", content, binary.rva_to_offset(library.import_lookup_table_rva), 1 << 63 | 7)
    path.write_bytes(content)
    with pytest.raises(api.RefusedError, match="by number"):
        api.add_target(path, "gfx1031")


@pytest.mark.quick_share(2)
@pytest.mark.parametrize("style", [DIRECT, "-O2", f"{DIRECT} -O0"])
@pytest.mark.parametrize(
    ("option", "level", "sign"),
    [
        ("-DREADS=NEW_NAME", "advised", "reads gcnArchName"),
        ("-DREADS=388", "none", ""),
        ("-DREADS=388 -DKEPT=static", "advised", "keeps what"),
    ],
)
def test_a_dll_is_rated_by_what_its_code_reads(tmp_path, style, option, level, sign):
    path = askers.build(tmp_path / "a.dll", *f"{style} {option}".split(), source=windows.HERE / "unusual.cpp")
    rating = dispatch.rate(scan(Source.of_bytes("a.dll", path.read_bytes())).pe, [])
    assert rating.level == level and sign in "".join(rating.reasons)
    views_made = [api.add_target(path, gpu).files[0].host_view for gpu in ("gfx1031", "gfx1032")]
    assert [gpu in it for gpu, it in zip(("gfx1031", "gfx1032"), views_made, strict=True)] == [bool(sign)] * 2


@pytest.mark.slow
@pytest.mark.parametrize("options", [DIRECT, "-O2", f"{DIRECT} -O0", f"{DIRECT} /delayload:{RUNTIME}"])
def test_neither_a_compiler_nor_another_dll_sees_the_donor(tmp_path, options):
    source, options = views.HERE / "templates.cpp", [*options.split(), "-DCOMPILES", "/export:compile"]
    other, viewed = (askers.build(tmp_path / it, *options, source=source) for it in ("a.dll", "b.dll"))
    assert "host-view-limited" in problems(report("add-target", viewed, "gfx1031"))
    calls = [("gfx1031", viewed), ("gfx1031", other), ("gfx1031", viewed, "compile")]
    assert askers.outputs(*calls) == [["1030"], ["-1"], ["--offload-arch=gfx1031"]]


@pytest.mark.slow
def test_a_dll_that_the_release_changed_under_the_waiver_gains_a_view(tmp_path):
    original, path = (askers.build(tmp_path / it, DIRECT, "-DGGML") for it in ("a.dll", "b.dll"))
    released.fatpack("add-target", path, "gfx1031", "--allow=host-dispatch")
    assert first_line("gfx1031", path).startswith("gfx1031|Real")
    report("verify", path)
    report("add-target", path, "gfx1031", "--allow=host-dispatch")
    assert askers.outputs(("gfx1031", path)) == [seen("gfx1031", "gfx1030")]
    report("check", path, "-t", "gfx1031")
    assert api.restore(path).files[0].exact and path.read_bytes() == original.read_bytes()
