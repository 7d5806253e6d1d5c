"""How many waves fit in a SIMD's VGPR file, on gfx10 and gfx11."""

from __future__ import annotations

from fatpack.core.gpus import Processor
from fatpack.formats.device.code_object import Kernel
from fatpack.formats.device.descriptor import Field
from fatpack.formats.source import align_up

ADDRESSABLE_VGPRS = 256
_MOST_WAVES = 16
_BLOCKS_IN_FILE = 64  # Waves get VGPRs in blocks of a 64th of the file, and on gfx10.1 of half that.
_SIMDS_IN_WGP, _SIMDS_IN_CU = 4, 2


def _file_size(processor: Processor, wave_size: int) -> int:
    if processor.vgprs is None:
        raise ValueError(f"the table has no VGPR count for {processor.name}")
    return processor.vgprs * 32 // wave_size


def _block_size(processor: Processor, file_size: int) -> int:
    return file_size // _BLOCKS_IN_FILE // (2 if processor.generation == "gfx10.1" else 1)


def waves_per_simd(processor: Processor, wave_size: int, vgprs: int) -> int:
    size = _file_size(processor, wave_size)
    return min(_MOST_WAVES, size // align_up(max(vgprs, 1), _block_size(processor, size)))


def most_vgprs(processor: Processor, wave_size: int, waves: int) -> int:
    """The most VGPRs that a descriptor can ask for if `waves` waves are to share a SIMD."""
    size = _file_size(processor, wave_size)
    block = _block_size(processor, size)
    return min(ADDRESSABLE_VGPRS, size // max(waves, 1) // block * block)


def vgpr_budget(processor: Processor, kernel: Kernel) -> int:
    """The most VGPRs with which the kernel's largest workgroup can be resident, and so start at all."""
    descriptor = kernel.descriptor
    waves = -(-kernel.max_workgroup_size // descriptor.wave_size)
    simds = _SIMDS_IN_WGP if descriptor[Field.WGP_MODE] else _SIMDS_IN_CU
    return most_vgprs(processor, descriptor.wave_size, -(-waves // simds))
