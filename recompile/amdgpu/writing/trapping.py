"""Make some kernels of a finished code object abort when launched. It works for any processor."""

from __future__ import annotations

import struct
from collections.abc import Collection
from dataclasses import replace

from fatpack.core.errors import RefusedError
from fatpack.core.gpus import Processor, processors
from fatpack.formats import elf
from fatpack.formats.device.code_object import CodeObject, Kernel
from fatpack.formats.device.descriptor import USER_SGPRS, Descriptor, Field
from fatpack.formats.device.editor import Editor

_TRAP_AND_END, _TRAP_AND_END_BEFORE_GFX11 = (0xBF900002, 0xBFB00000), (0xBF920002, 0xBF810000)
_RUNS_PAST_TRAPS = "priv-enabled-trap2-nop-bug"
# What `hazards.traps` puts after a trap: ask for the doorbell, interrupt the host with it, and halt for ever.
_ABORT_QUEUE = (
    *(0xBF89FC07, 0xBE804C80, 0xBF89FC07, 0x8B00FF00, 0x000003FF),
    *(0x8C7DFF00, 0x00000400, 0xBFB60001, 0xBF820005, 0xBFA0FFFE),
)
_WORD = 4


def with_traps(code: CodeObject, names: Collection[str]) -> bytes:
    processor, editor = processors()[code.target.processor], Editor(code)
    kernels = [kernel for kernel in code.kernels if kernel.name in names]
    starts = sorted({it.value for _, it in code.symbols if it.type == elf.STT_FUNC and it.size})
    bodies: dict[int, bytes] = {}
    for kernel in (it for it in kernels if it.code_size):
        ends = [it.address + it.size for it in code.code_sections if it.holds(kernel.entry)]
        room = min([*ends, *(at for at in starts if at > kernel.entry)][: len(ends) + 1], default=0)
        if body := _body(processor, kernel, room - kernel.entry):
            editor.patch_address(kernel.entry, body)
            bodies[kernel.entry] = body
    for kernel in kernels:
        if not bodies:
            raise RefusedError(f"kernel {kernel.name} is hollow, and has no room for a trap", "layout")
        # One without code, or without room, starts at another's trap.
        entry = kernel.entry if kernel.code_size and kernel.entry in bodies else min(bodies)
        descriptor = replace(kernel.descriptor, entry_offset=entry - kernel.descriptor_address)
        editor.patch_address(kernel.descriptor_address, _for_trap(descriptor, processor).pack())
    for table in code.sections_of_type(elf.SHT_DYNSYM, elf.SHT_SYMTAB):
        symbols = (
            replace(it, size=len(bodies[it.value]))
            if it.type == elf.STT_FUNC and it.size and it.value in bodies
            else it
            for it in code.symbol_table(table)
        )
        editor.patch_table(table, symbols)
    return editor.finish()


def _for_trap(descriptor: Descriptor, processor: Processor) -> Descriptor:
    """Before gfx9, the trap handler finds the queue in the first SGPRs."""
    if processor.generation not in ("gfx7", "gfx8"):
        return descriptor
    for field in USER_SGPRS:
        descriptor = descriptor.having(field, field is Field.QUEUE_POINTER)
    descriptor = replace(descriptor, scratch_size=0).having(Field.PRIVATE_SEGMENT, 0)
    descriptor = descriptor.having(Field.DYNAMIC_STACK, 0)
    return descriptor.having(Field.USER_SGPR_COUNT, USER_SGPRS[Field.QUEUE_POINTER])


def _body(processor: Processor, kernel: Kernel, room: int) -> bytes | None:
    is_older = processor.generation.startswith(("gfx7", "gfx8", "gfx9", "gfx10"))
    trap, end = _TRAP_AND_END_BEFORE_GFX11 if is_older else _TRAP_AND_END
    if _RUNS_PAST_TRAPS in processor.errata:
        words = [trap, *_ABORT_QUEUE]
    elif kernel.descriptor.kernarg_preload:  # Newer firmware enters it further on.
        words = [trap] * (kernel.code_size // _WORD)
    else:
        words = [trap, end][: max(room // _WORD, 1)]
    return struct.pack(f"<{len(words)}I", *words) if len(words) * _WORD <= room else None
