"""How each generation of GPU starts a wave and wants its code laid out."""

from __future__ import annotations

from dataclasses import dataclass, replace

from fatpack.core.gpus import processors


@dataclass(frozen=True)
class Generation:
    name: str
    assembler_processor: str  # A member with every instruction that fatpack writes.
    assembler_features: str
    decoder_features: str
    packs_workitem_ids: bool  # In v0, 10 bits each, and not in v0, v1 and v2.
    has_architected_scratch: bool  # The hardware sets scratch up, and `scratch_*` instructions use it.
    has_delay_alu: bool
    longest_clause: int
    has_prefetch_size: bool  # In its descriptor.
    cache_line: int  # Of the instruction cache, which reads three lines ahead.


RDNA2 = Generation(
    name="gfx10.3",
    assembler_processor="gfx1030",
    assembler_features="",
    decoder_features="",
    packs_workitem_ids=False,
    has_architected_scratch=False,
    has_delay_alu=False,
    longest_clause=63,
    has_prefetch_size=False,
    cache_line=64,
)

RDNA1 = replace(RDNA2, name="gfx10.1", assembler_processor="gfx1012")

RDNA3 = Generation(
    name="gfx11",
    assembler_processor="gfx1100",
    # Without real-true16, a 16-bit operand is spelled as on gfx10: the whole VGPR stands for its low half.
    assembler_features="-real-true16",
    decoder_features="+real-true16",
    packs_workitem_ids=True,
    has_architected_scratch=True,
    has_delay_alu=True,
    longest_clause=32,
    has_prefetch_size=True,
    cache_line=128,
)

_BY_NAME = {generation.name: generation for generation in (RDNA1, RDNA2, RDNA3)}


def generation_of(processor: str) -> Generation | None:
    return _BY_NAME.get(processors()[processor].generation)


def llvm_features(features: str, wave_size: int) -> str:
    return ",".join(filter(None, (f"+wavefrontsize{wave_size}", features)))
