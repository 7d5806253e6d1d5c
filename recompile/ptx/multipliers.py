"""The best that each GPU has for multiplying matrices."""

from __future__ import annotations

from enum import Enum, auto

from fatpack.core.gpus import Processor


class Multiplier(Enum):
    MULTIPLY_ADDS = auto()
    DOT_PRODUCTS = auto()
    WMMA_GFX11 = auto()
    WMMA_GFX12 = auto()


_BY_GENERATION = {
    "gfx10.1": Multiplier.DOT_PRODUCTS,
    "gfx10.3": Multiplier.DOT_PRODUCTS,
    "gfx11": Multiplier.WMMA_GFX11,
    "gfx12": Multiplier.WMMA_GFX12,
}


def multiplier_of(processor: Processor) -> Multiplier:
    if "dot" in processor.lacks:
        return Multiplier.MULTIPLY_ADDS
    return _BY_GENERATION.get(processor.generation, Multiplier.MULTIPLY_ADDS)
