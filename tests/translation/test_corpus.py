"""Every gfx1030 kernel of the corpus translates, with no hazard and little growth."""

import pytest

from fatpack.core.model import Method
from fatpack.formats.source import Source
from fatpack.recompile.audit import audit
from tests.equipment import corpus, hazards
from tests.equipment.counting import mnemonics, work
from tests.equipment.translation import translation_product
from tests.judges.samples import vendor_images


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("package", "pattern", "kernels"),
    [
        ("librocrand1", "*", 80),
        ("bitsandbytes", "*rocm715.so", 175),
        ("gafime-rocm", "*", 19),
        ("jax-rocm10-plugin", "*", 21),
        slow("bitsandbytes", "*", 6 * 175),
        slow("pyg-lib-rocm", "*", 508),
        slow("onnxruntime-rocm", "*", 10_211),
        slow("librocsparse0", "*", 12_591),
        slow("librocblas0", "*", 4_345),
    ],
)
def test_every_kernel(package, pattern, kernels):
    libraries = [path for path in corpus.hip_libraries(package) if path.match(pattern)]
    before = after = 0
    for image in (image for library in libraries for image in vendor_images(library, "gfx1030")):
        product = translation_product(image)
        assert hazards.inserted(product.image) == []
        assert audit(Source.of_bytes("the translation", product.image), Method.TRANSLATE) == []
        kernels -= product.kernel_count
        before, after = before + work(mnemonics(image)), after + work(mnemonics(product.image))
    print(f"{package}: {before:,} instructions become {after:,} ({after / before:.3f}x)")
    assert kernels == 0
    assert after <= 1.10 * before
