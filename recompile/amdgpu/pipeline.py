"""The passes that take one function from a source generation to a destination processor."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache

from fatpack.core.gpus import Processor
from fatpack.formats.device.descriptor import Descriptor
from fatpack.recompile.amdgpu import errata
from fatpack.recompile.amdgpu.dialects import DIALECTS, Dialect
from fatpack.recompile.amdgpu.encode import Encoder, Keeping
from fatpack.recompile.amdgpu.generations import Generation
from fatpack.recompile.amdgpu.passes import clauses, delays, entry, invalidation, scratch
from fatpack.recompile.amdgpu.passes.rewrite import Rewriter
from fatpack.recompile.amdgpu.passes.temporaries import Demand, Room
from fatpack.recompile.amdgpu.program import Function, aborting_block


@dataclass(frozen=True)
class Pipeline:
    source: Generation
    destination: Generation
    processor: Processor

    @property
    def changes_generation(self) -> bool:
        return self.source is not self.destination

    @property
    def dialect(self) -> Dialect | None:
        return DIALECTS[self.source, self.destination] if self.changes_generation else None

    def run(self, function: Function, room: Room, callees_use_buffers: bool) -> Demand:
        """Raises `UnsupportedError`."""
        if self.destination.has_architected_scratch and not self.source.has_architected_scratch:
            scratch.check_scratch_use(function, callees_use_buffers)
        if not self.destination.has_architected_scratch:  # A spill cannot count on scratch being set up.
            room = replace(room, spill_offset=None)
        demand = _rewriter(self, function.wave_size).rewrite(function, room)
        if function.kernel:
            descriptor = self.entry_descriptor(function.kernel.descriptor)
            entry.add_prologue(function, descriptor, self.source, self.destination, room.used)
        if self.changes_generation:
            invalidation.order_cache_invalidations(function)
        workarounds = errata.work_around(function, self.processor)
        if self.changes_generation or workarounds:
            clauses.resize_clauses(function, self.destination.longest_clause)
        if self.destination.has_delay_alu and not self.source.has_delay_alu:
            delays.add_delays(function)
        return demand

    def replace_by_trap(self, function: Function) -> None:
        function.blocks = [aborting_block()]
        errata.work_around(function, self.processor)

    def entry_descriptor(self, old: Descriptor) -> Descriptor:
        return entry.entry_descriptor(old, self.destination, self.processor)

    def encoder(self, wave_size: int) -> Encoder:
        if self.dialect and self.dialect.shares_encodings:
            return _encoder(
                replace(self.destination, assembler_processor=self.processor.name), wave_size, Keeping.CHECKED
            )
        return _encoder(self.destination, wave_size, Keeping.NONE if self.dialect else Keeping.ALL)


@cache
def _rewriter(pipeline: Pipeline, wave_size: int) -> Rewriter:
    dialect, processor = pipeline.dialect, pipeline.processor
    rules = (*(dialect.rules_for(processor) if dialect else ()), *errata.rules_for(processor))
    return Rewriter(rules, dialect.rename if dialect else None, wave_size)


_encoder = cache(Encoder)
