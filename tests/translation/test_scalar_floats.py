"""bitsandbytes' gfx1151 builds, which have scalar floats, as the installed command takes them to gfx1200."""

import pytest

from tests.equipment import assembler, corpus, hazards
from tests.equipment.bitsandbytes import Variant, images, kernels, run
from tests.equipment.bitsandbytes.builds import BUILD, NEWEST_BUILD
from tests.equipment.command import report
from tests.judges.samples import vendor_images

pytestmark = pytest.mark.slow


def translations(library, directory):
    pruned = directory / library.name
    report("prune", library, "--keep", "gfx1151", "-o", pruned)
    (added,) = report("add-target", pruned, "gfx1200")["files"][0]["added"]
    assert (added["method"], added["source"]) == ("translate", "gfx1151")
    assert report("verify", pruned)["problems"] == []
    return list(vendor_images(pruned, "gfx1200"))


def test_no_judge_finds_anything_in_any_build(tmp_path):
    libraries = [it for it in corpus.hip_libraries("bitsandbytes") if any(vendor_images(it, "gfx1151"))]
    assert libraries
    for library in libraries:
        for image in translations(library, tmp_path):
            findings = hazards.inserted(image), hazards.missing_memory_waits(image), assembler.rejected(image)
            assert findings == ([], [], {}), library.name


@pytest.mark.parametrize("build", [BUILD, NEWEST_BUILD])
def test_every_kernel_equals_its_source(build, tmp_path):
    sources = images("gfx1151", build)
    translated = translations(corpus.file("bitsandbytes", f"libbitsandbytes_{build}.so"), tmp_path)
    assert len(kernels(build)) == 175
    for name, index in kernels(build).items():
        for variant in Variant:
            actual, expected = (run(it[index], name, variant) for it in (translated, sources))
            assert actual.differences(expected) == [], (str(name), variant)
