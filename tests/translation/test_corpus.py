"""The gfx1030 kernels of the corpus translate, with no hazard and little growth."""

import re
from collections import Counter

import pytest

from fatpack.core.model import Method
from fatpack.formats.source import Source
from fatpack.recompile.audit import audit
from tests.equipment import corpus, hazards
from tests.equipment.counting import mnemonics, work
from tests.equipment.translation import translation_product
from tests.judges.samples import vendor_images

# What each target may refuse, in at most one kernel in a hundred.
EXCUSES = {"gfx1100": (), "gfx1010:xnack-": ("only CU mode allows",)}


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
@pytest.mark.parametrize("target", EXCUSES)
def test_every_kernel(target, package, pattern, kernels):
    libraries = [path for path in corpus.hip_libraries(package) if path.match(pattern)]
    before, after, seen, refused = 0, 0, 0, Counter()
    for image in (image for library in libraries for image in vendor_images(library, "gfx1030")):
        product = translation_product(image, target, partial=True)
        assert hazards.inserted(product.image) == []
        assert audit(Source.of_bytes("the translation", product.image), Method.TRANSLATE) == []
        seen += product.kernel_count
        for kernel in product.trapped:
            assert any(excuse in kernel.reason for excuse in EXCUSES[target]), kernel
            refused[re.search(r"`(\w+)", kernel.reason)[1]] += 1
        before, after = before + work(mnemonics(image)), after + work(mnemonics(product.image))
    print(f"{package} as {target}: {before:,} instructions become {after:,} ({after / before:.3f}x)")
    print(f"refused: {dict(refused)}")
    assert seen == kernels
    assert refused.total() <= kernels / 100
    assert after <= 1.10 * before
