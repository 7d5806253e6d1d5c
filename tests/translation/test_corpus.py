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

RDNA1 = "gfx1010:xnack-"
# The refused kernels, by an instruction that each has.
REFUSED = {
    ("onnxruntime-rocm", RDNA1): {"ds_read2_b64": 17, "ds_read2st64_b64": 32, "ds_read_b64": 17},
    ("librocsparse0", RDNA1): {"ds_read2st64_b64": 1},
    ("librocblas0", RDNA1): {
        "ds_read2_b64": 76,
        "ds_read2st64_b64": 12,
        "ds_read_b128": 92,
        "v_dot2c_f32_f16": 4,
    },
}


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
@pytest.mark.parametrize("target", ["gfx1100", RDNA1])
def test_every_kernel(target, package, pattern, kernels):
    libraries = [path for path in corpus.hip_libraries(package) if path.match(pattern)]
    before, after, seen, refused = 0, 0, 0, Counter()
    for image in (image for library in libraries for image in vendor_images(library, "gfx1030")):
        product = translation_product(image, target, partial=True)
        assert hazards.inserted(product.image) == []
        assert audit(Source.of_bytes("the translation", product.image), Method.TRANSLATE) == []
        seen += product.kernel_count
        refused.update(re.search(r"`(\w+)", kernel.reason)[1] for kernel in product.trapped)
        before, after = before + work(mnemonics(image)), after + work(mnemonics(product.image))
    print(f"{package} as {target}: {before:,} instructions become {after:,} ({after / before:.3f}x)")
    assert seen == kernels
    assert refused == REFUSED.get((package, target), {})
    assert after <= 1.10 * before
