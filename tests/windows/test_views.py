"""What a DLL is told about its GPU under Wine, and what LLVM and lief make of its tables."""

import re

import lief
import pytest

import fatpack as api
from tests.equipment import judges, windows
from tests.equipment.windows import askers
from tests.equipment.windows.askers import DIRECT, RUNTIME
from tests.views.test_host_view import seen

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
