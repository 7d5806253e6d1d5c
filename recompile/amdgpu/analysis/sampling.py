"""Choose the few kernels of a large image that are most likely to be refused, without a disassembler.

A poor choice can only miss a refusal: those that are chosen meet the real checks.
"""

from __future__ import annotations

import re
from collections.abc import Hashable
from dataclasses import dataclass, field

from fatpack.core.gpus import Processor
from fatpack.formats.device.code_object import CodeObject
from fatpack.formats.device.descriptor import Descriptor, Field
from fatpack.recompile.amdgpu.analysis.kernel_checks import over_vgpr_budget

# Among the upper halves of the words, that of a two-word instruction. It always holds the opcode.
_LONG_OPCODE = re.compile(rb"(?>.[^\xc0-\xf7])*+(?:(.[\xc0-\xf7])(?:..)?|\Z)", re.DOTALL)
_DUAL = range(0xC8, 0xCC)  # Any two common opcodes may be paired, and a new pair is nothing new.
_SIZES = (Field.VGPR_BLOCKS, Field.SGPR_BLOCKS, Field.INSTRUCTION_PREFETCH, Field.ACCUM_OFFSET)
_FLAGS = [each for each in Field if each not in _SIZES]
_MOST_SCANNED = 16 << 20  # Of one image.


@dataclass
class Sampler:
    """For the images of one route. Sizes are in bytes of code."""

    destination: Processor
    for_any: int = 256 << 10  # An image that fits in this is taken whole.
    for_new: int = 2 << 20  # For kernels with an opcode or a setting that none of those chosen had.
    _seen: set[Hashable] = field(default_factory=set)

    def choose(self, code: CodeObject) -> set[str]:
        size = sum(section.size for section in code.code_sections)
        is_whole = size <= self.for_any
        self.for_any -= size * is_whole
        kernels = sorted(code.kernels, key=lambda kernel: kernel.code_size)
        # One that is too large stands for all: every descriptor of an image that is tried is checked.
        too_large = [it for it in kernels if over_vgpr_budget(it, self.destination)]
        chosen = {it.name for it in (kernels if is_whole else too_large[:1])}
        chosen.update(it.name for it in kernels if self._learns(_settings(it.descriptor)))
        for kernel in kernels[:: 1 + size // _MOST_SCANNED]:
            if (
                kernel.code_size <= self.for_new
                and self._learns(_opcodes(code.code(kernel)))
                and not is_whole
            ):
                chosen.add(kernel.name)
                self.for_new -= kernel.code_size
        return chosen

    def _learns(self, traits: set[Hashable]) -> bool:
        is_new = not traits <= self._seen
        self._seen |= traits
        return is_new


def _settings(descriptor: Descriptor) -> set[Hashable]:
    return {(each, descriptor[each]) for each in _FLAGS}


def long_opcodes(code: bytes) -> set[bytes]:
    """The upper half of the first word of each longer instruction. A literal can look like one."""
    upper_halves = memoryview(code[: len(code) & ~3]).cast("H")[1::2].tobytes()
    return {it for it in set(_LONG_OPCODE.findall(upper_halves)) if it and it[1] not in _DUAL}


def _opcodes(code: bytes) -> set[Hashable]:
    """A one-word instruction has most of its opcode in its top byte."""
    return {*long_opcodes(code), *set(code[3::4])}
