"""What a pass may know beyond the function that it changes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from fatpack.core.gpus import Processor
from fatpack.core.target import Target
from fatpack.formats.device.descriptor import Descriptor
from fatpack.recompile.amdgpu.passes.temporaries import Room
from fatpack.recompile.amdgpu.program import Function


@dataclass(frozen=True)
class Context:
    source: Target
    processor: Processor  # The destination.
    room: Room
    descriptors: tuple[Descriptor, ...]  # Of the kernels that may run it.
    callees_use_buffers: bool


Pass = Callable[[Function, Context], None]
