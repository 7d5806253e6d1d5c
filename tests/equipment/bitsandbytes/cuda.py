"""The library's CUDA builds, ported, and their counterparts of the ROCm build's kernels."""

import functools

from tests.equipment import corpus, ported
from tests.equipment.bitsandbytes.builds import KernelName

RELEASE, OLDER_RELEASES = 132, (118, 121, 124, 126, 128, 130)


def library(release=RELEASE):
    return corpus.file("bitsandbytes", f"libbitsandbytes_cuda{release}.so")


def port(target="gfx1100", release=RELEASE):
    return ported.port(library(release), target)


def counterpart(name, target="gfx1100", release=RELEASE):
    """The code object and the name for `run`. The symbols differ, as each vendor has its own bf16 type."""
    result = port(target, release)
    cuda_name = _names(tuple(result.kernels))[str(name)]
    return result.image_with(cuda_name.symbol), cuda_name


@functools.cache
def _names(symbols):
    names = (KernelName(symbol) for symbol in symbols if "EmptyKernel" not in symbol)
    return {str(name): name for name in names}
