"""Follow the few SGPR values whose meaning matters: scratch set-up and function addresses."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from enum import Enum, auto

from fatpack.formats.device.descriptor import Descriptor, Field
from fatpack.recompile.amdgpu.analysis.flow import solve
from fatpack.recompile.amdgpu.isa.code import Code
from fatpack.recompile.amdgpu.isa.instruction import Instruction, Link
from fatpack.recompile.amdgpu.isa.occupancy import user_sgprs
from fatpack.recompile.amdgpu.isa.operands import Operand
from fatpack.recompile.amdgpu.isa.registers import SCALARS, numbers, sgprs
from fatpack.recompile.amdgpu.program import Block, Function, Place


class Scratch(Enum):
    """A word that sets up scratch. QUEUE words hold the queue's base, WAVE words this wave's."""

    WAVE_OFFSET = auto()
    QUEUE_BUFFER_0 = auto()
    QUEUE_BUFFER_1 = auto()
    WAVE_BUFFER_0 = auto()
    WAVE_BUFFER_1 = auto()
    BUFFER_2 = auto()
    BUFFER_3 = auto()
    QUEUE_FLAT_LOW = auto()
    QUEUE_FLAT_HIGH = auto()
    WAVE_FLAT_LOW = auto()
    WAVE_FLAT_HIGH = auto()


Value = Scratch | Link
Known = Mapping[int, Value]  # By SGPR number: what it holds on every path.

WAVE_BUFFER = (Scratch.WAVE_BUFFER_0, Scratch.WAVE_BUFFER_1, Scratch.BUFFER_2, Scratch.BUFFER_3)
_INITIAL = {
    Field.PRIVATE_SEGMENT_BUFFER: (Scratch.QUEUE_BUFFER_0, Scratch.QUEUE_BUFFER_1, *WAVE_BUFFER[2:]),
    Field.FLAT_SCRATCH_INIT: (Scratch.QUEUE_FLAT_LOW, Scratch.QUEUE_FLAT_HIGH),
}
_PLUS_WAVE_OFFSET = {
    Scratch.QUEUE_BUFFER_0: Scratch.WAVE_BUFFER_0,
    Scratch.QUEUE_FLAT_LOW: Scratch.WAVE_FLAT_LOW,
}
_PLUS_CARRY = {Scratch.QUEUE_BUFFER_1: Scratch.WAVE_BUFFER_1, Scratch.QUEUE_FLAT_HIGH: Scratch.WAVE_FLAT_HIGH}
_CALLEE_ENTRY: Known = dict(enumerate(WAVE_BUFFER))
_CALL_RESULTS = sgprs(4, 28)


def values_in(known: Known, operand: Operand) -> tuple[Value | None, ...]:
    return tuple(map(known.get, numbers(operand.registers)))


def trace_values(function: Function) -> Iterator[tuple[Block, int, Known]]:
    """Each instruction's place, with the values known before it."""

    def scan(code: Code, known: Known) -> tuple[Known, list[Known]]:
        found = []
        for each in code:
            found.append(known)
            if each.writes & SCALARS or each.leaves_function:
                known = _after(each, known)
        return known, found

    at_entry = _kernel_entry(function.kernel.descriptor) if function.kernel else _CALLEE_ENTRY
    found = solve(function, at_entry, scan, lambda one, other: dict(one.items() & other.items()))
    for block in function.blocks:
        yield from ((block, index, known) for index, known in enumerate(found[block]))


def wave_buffers(function: Function) -> dict[Place, int]:
    """Four SGPRs that describe the wave's scratch, before each instruction that has such."""
    return {
        (block, index): sgprs(first, 4)
        for block, index, known in trace_values(function)
        for first in known
        if first % 4 == 0 and tuple(map(known.get, range(first, first + 4))) == WAVE_BUFFER
    }


def _kernel_entry(descriptor: Descriptor) -> Known:
    initial = enumerate(user_sgprs(descriptor))
    known = {at: _INITIAL[field][word] for at, (field, word) in initial if field in _INITIAL}
    if descriptor[Field.PRIVATE_SEGMENT]:
        known[descriptor[Field.USER_SGPR_COUNT] + descriptor.system_sgpr_count] = Scratch.WAVE_OFFSET
    return known


def _after(each: Instruction, known: Known) -> Known:
    written = each.writes | _CALL_RESULTS if each.opcode.is_call else each.writes
    after = {number: value for number, value in known.items() if not written >> number & 1}
    results = zip(numbers(each.writes), results_of(each, known), strict=False)
    after.update((number, value) for number, value in results if value is not None)
    return after


def results_of(each: Instruction, known: Known) -> tuple[Value | None, ...]:
    if each.link is not None:
        return (each.link,)
    if each.name in ("s_mov_b32", "s_mov_b64"):
        return values_in(known, each.operands[1])
    if each.name not in ("s_add_u32", "s_addc_u32"):
        return ()
    (base,), addend = values_in(known, each.operands[1]) or (None,), each.operands[2]
    if not isinstance(base, Scratch):
        return ()
    if each.name == "s_add_u32":
        return (_PLUS_WAVE_OFFSET.get(base),) if values_in(known, addend) == (Scratch.WAVE_OFFSET,) else ()
    return (_PLUS_CARRY.get(base),) if addend == "0" else ()
