"""The real libraries, read and rewritten."""

import lief
import pytest

from tests.equipment import corpus
from tests.equipment.host_fixtures import (
    PAGE,
    TOOLS,
    Binary,
    after_steps,
    hip_libraries,
    new_complaints,
    opened,
    rewritten,
)

TIERS = ["ci", pytest.param("bench", marks=pytest.mark.slow)]
MAGICS = (b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB")


@pytest.mark.parametrize("tier", TIERS)
def test_every_wrapper_leads_to_a_bundle(tier):
    libraries = hip_libraries(tier)
    assert len(libraries) >= 4
    for path in libraries:
        with opened(path) as host:
            assert host.unsupported is None and host.hip.bundle_offsets
            for offset in host.hip.bundle_offsets:
                assert host.source.read(host.fatbin.offset + offset, 24).startswith(MAGICS), path


@pytest.mark.parametrize("tier", TIERS)
def test_lief_and_elflint_accept_each_rewritten_library(tier, tmp_path):
    for path in hip_libraries(tier):
        result = rewritten(Binary(path, is_program=False), tmp_path / "out")
        assert not new_complaints(result.path, path), path
        parsed = lief.parse(result.path)
        wrappers = parsed.get_section(".hipFatBinSegment")
        slots = range(wrappers.virtual_address + 8, wrappers.virtual_address + wrappers.size, 24)
        pointers = [each.addend for each in parsed.dynamic_relocations if each.address in slots]
        assert len(pointers) == len(slots)
        assert {bytes(parsed.get_content_from_virtual_address(at, 3)) for at in pointers} == {b"new"}
        with opened(path) as before, opened(result.path) as after:
            evicted = sum(
                section.size for section in parsed.sections if section.name in (".dynsym", ".gnu.hash")
            )
            assert (
                after.source.size - after.fatbin.size
                < before.source.size - before.fatbin.size + evicted + 4 * PAGE
            )


@pytest.mark.parametrize("tool", [tool for tool in TOOLS if tool != "patchelf"])
@pytest.mark.parametrize("patchelf_first", [False, True])
def test_rocrand_loads_after_packaging_tools(workshop, tool, patchelf_first, tmp_path):
    steps = ["patchelf", tool] if patchelf_first else [tool, "patchelf"]
    original = Binary(corpus.rocrand(), is_program=False)
    control = after_steps(original, steps, tmp_path / "control")
    result = after_steps(original, ["rewrite", *steps], tmp_path / "result")
    assert not new_complaints(result.path, control.path, steps)
    assert workshop.output(result, workshop.stand_ins(original.path)) == "new0 +0\n"
