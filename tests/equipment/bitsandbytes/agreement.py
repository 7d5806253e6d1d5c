"""How closely a kernel's results must match those of the vendor's gfx1100 build."""

from tests.equipment.bitsandbytes.cases import Variant
from tests.equipment.bitsandbytes.runs import case_for, run


def is_another_algorithm(name):
    """On gfx11 the library sums 16-bit products with dot instructions, which skip the rounding of each."""
    return name.family == "gemm_4bit_simt" and name.element != "f32"


def assert_agrees(image, vendor_image, name, variant):
    """Bit for bit. Where the algorithms differ, both within numpy's tolerance of the exact answer."""
    ours, theirs = run(image, name, variant), run(vendor_image, name, variant)
    if not is_another_algorithm(name):
        assert ours.differences(theirs) == []
        return
    assert set(ours.differences(theirs)) <= {"C"}
    if variant is not Variant.SPECIAL:
        for result in (ours, theirs):
            case_for(name, variant).check(result.buffers)
