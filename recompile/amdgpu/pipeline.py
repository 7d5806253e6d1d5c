"""The passes that take one function from a source generation to a destination processor."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache

from fatpack.core.gpus import Processor, processors
from fatpack.core.target import Target
from fatpack.recompile.amdgpu.dialects import DIALECTS, Dialect
from fatpack.recompile.amdgpu.hazards import errata
from fatpack.recompile.amdgpu.isa.generations import Generation, llvm_features
from fatpack.recompile.amdgpu.passes import clauses, delays, entry, stack
from fatpack.recompile.amdgpu.passes.context import Context
from fatpack.recompile.amdgpu.passes.rewrite import Rewriter
from fatpack.recompile.amdgpu.passes.temporaries import Demand, Temporaries
from fatpack.recompile.amdgpu.program import Function, aborting_block
from fatpack.recompile.amdgpu.writing.encode import Encoder


@dataclass(frozen=True)
class Pipeline:
    source: Generation
    destination: Generation
    target: Target

    @property
    def processor(self) -> Processor:
        return processors()[self.target.processor]

    @property
    def changes_generation(self) -> bool:
        return self.source is not self.destination

    @property
    def dialect(self) -> Dialect | None:
        return DIALECTS[self.source, self.destination] if self.changes_generation else None

    def rewrite(self, function: Function, context: Context) -> Demand:
        """The first half of the work. Like the second, it raises `UnsupportedError`."""
        for step in self.dialect.before_rules if self.dialect else ():
            step(function, context)
        temporaries = Temporaries(function, context.room, self.destination)
        return _rewriter(self, function.wave_size).rewrite(function, temporaries)

    def finish(self, function: Function, context: Context, demand: Demand) -> Demand:
        """A kernel gets the descriptor that starts it, which must meet the `demand` of its callees too."""
        dialect, room = self.dialect, context.room
        if function.kernel:
            demand |= Demand(scratch_size=stack.make_room_below_stack(function, demand.scratch_size))
            demand |= entry.add_prologue(
                function, self.source, self.destination, self.processor, room, demand
            )
        for step in dialect.after_rules if dialect else ():
            step(function, context)
        workarounds = errata.work_around(function, self.target)
        for step in dialect.after_errata if dialect else ():
            step(function, context)
        if self.destination.is_gcn:
            for block in function.blocks:
                block.is_aligned = False  # Compilers do not align its loops, and every s_nop counts.
        elif dialect or workarounds:
            clauses.resize_clauses(function, self.destination.longest_clause)
        if dialect and self.destination.has_delay_alu:
            delays.add_delays(function)
        # Before gfx10 the descriptor allocates SGPRs too, and the unnumbered ones after them.
        recounts = self.destination.is_gcn and function.kernel
        return demand | Demand(room.used | room.queue_pointer) if recounts else demand

    def replace_by_trap(self, function: Function) -> None:
        function.blocks = [aborting_block()]
        errata.work_around(function, self.target)
        if function.kernel:
            descriptor = entry.trap_descriptor(function.kernel.descriptor, self.destination, self.processor)
            function.kernel = replace(function.kernel, descriptor=descriptor)

    def encoder(self, wave_size: int) -> Encoder:
        generation = self.destination
        if self.dialect and not self.dialect.shares_encodings:
            features = llvm_features(generation.assembler_features, wave_size)
            return _encoder(generation.assembler_processor, features, False)
        return _encoder(self.processor.name, llvm_features(generation.decoder_features, wave_size), True)


@cache
def _rewriter(pipeline: Pipeline, wave_size: int) -> Rewriter:
    dialect, processor = pipeline.dialect, pipeline.processor
    rules = (*(dialect.rules_for(processor) if dialect else ()), *errata.rules_for(processor))
    return Rewriter(rules, dialect.rename if dialect else None, wave_size)


_encoder = cache(Encoder)
