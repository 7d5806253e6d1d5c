"""Waits for the hazards that gfx11 does not interlock. Each pass returns where it had to act."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial, reduce

from fatpack.recompile.amdgpu.analysis.flow import solve
from fatpack.recompile.amdgpu.hazards.search import State, Verdict, find_hazards
from fatpack.recompile.amdgpu.isa.instruction import Instruction, instruction
from fatpack.recompile.amdgpu.isa.registers import EXEC, SGPRS, VCC, VGPRS, registers_in
from fatpack.recompile.amdgpu.isa.waits import MEMORY_WAITS, counts_waited_for, drain, drains
from fatpack.recompile.amdgpu.program import Block, Function

_WAIT_FOR_VALU = drain("va_vdst")
# A transcendental's result is safe after more than this many other instructions of each kind.
_TRANS_WINDOW_VALUS, _TRANS_WINDOW_TRANS = 5, 1
# After partial forwarding's first write, the second is among this many VALUs, and the read among this many.
_FORWARDING_WRITES, _FORWARDING_WINDOW = 3, 8
_LARGEST_COUNT = 63


def _each_with(function: Function, wanted: Callable[[Instruction], object]) -> Iterator[tuple[Block, int]]:
    """The places of some instructions. The caller may insert others meanwhile."""
    candidates = set(filter(wanted, set(function)))
    for block in function.blocks if candidates else ():
        if not candidates.isdisjoint(block.instructions):
            yield from ((block, index) for index, each in enumerate(block.instructions) if each in candidates)


def _guard(
    place: tuple[Block, int],
    state: State,
    step: Callable[[State, Instruction], State | Verdict],
    remedy: Callable[[Instruction], str],
) -> list[Instruction]:
    guarded = []
    for block, index in find_hazards(*place, state, step):
        guarded.append(block.instructions[index])
        block.instructions.insert(index, instruction(remedy(guarded[-1])))
    return guarded


def _drains_valu(each: Instruction) -> bool:
    return each.opcode.is_vmem or each.opcode.is_lds or drains(each.text, "va_vdst")


def wait_for_transcendentals(function: Function) -> list[Instruction]:
    """VALUTransUseHazard: a VALU may read a transcendental's result before it is written."""

    def step(result: int, state: tuple[int, int], each: Instruction) -> tuple[int, int] | Verdict:
        if not each.opcode.is_valu:
            return Verdict.EXPIRED if _drains_valu(each) else state
        if each.reads & result:
            return Verdict.HAZARD
        valus, transcendentals = state[0] + 1, state[1] + each.opcode.is_transcendental
        is_over = valus > _TRANS_WINDOW_VALUS or transcendentals > _TRANS_WINDOW_TRANS
        return Verdict.EXPIRED if is_over else (valus, transcendentals)

    guarded = []
    for block, index in _each_with(function, lambda each: each.opcode.is_transcendental):
        result = block.instructions[index].writes
        guarded += _guard((block, index), (0, 0), partial(step, result), lambda _: _WAIT_FOR_VALU)
    return guarded


def separate_compare_from_permlane(function: Function) -> list[Instruction]:
    """VcmpxPermlaneHazard: a real VALU must come between `v_cmpx` and `v_permlane`."""

    def step(state: None, each: Instruction) -> Verdict | None:
        if each.name.startswith("v_permlane"):
            return Verdict.HAZARD
        return Verdict.EXPIRED if each.opcode.is_valu and each.name != "v_nop" else None

    def harmless_valu(consumer: Instruction) -> str:
        if not consumer.opcode.is_valu:  # A call or a return, where any VGPR may be waiting for a load.
            return "v_cmp_eq_u32_e64 null, 0, 0"
        return f"v_mov_b32_e32 {consumer.operands[1]}, {consumer.operands[1]}"

    places = _each_with(function, lambda each: each.name.startswith("v_cmpx_"))
    return [each for place in places for each in _guard(place, None, step, harmless_valu)]


def wait_for_partial_forwarding(function: Function) -> list[Instruction]:
    """VALUPartialForwardingHazard, wave64: one VALU reads results from both sides of an EXEC change."""

    # The state is the VALUs since the first write, whether EXEC has changed, and the writes since it did.
    def step(first: int, state: tuple[int, bool, int], each: Instruction) -> tuple[int, bool, int] | Verdict:
        valus, has_changed, later = state
        if _drains_valu(each):
            return Verdict.EXPIRED
        if not each.opcode.is_valu:
            return valus, has_changed or bool(each.writes & EXEC), later
        if each.reads & first and each.reads & later:
            return Verdict.HAZARD
        if has_changed and valus < _FORWARDING_WRITES:
            later |= each.writes & VGPRS
        is_over = valus + 1 >= (_FORWARDING_WINDOW if later else _FORWARDING_WRITES)
        return Verdict.EXPIRED if is_over else (valus + 1, has_changed, later)

    if function.wave_size != 64:
        return []
    guarded = []
    for block, index in _each_with(function, lambda each: each.opcode.is_valu and each.writes & VGPRS):
        first = block.instructions[index].writes & VGPRS
        guarded += _guard((block, index), (0, False, 0), partial(step, first), lambda _: _WAIT_FOR_VALU)
    return guarded


def wait_after_mask_writes(function: Function) -> list[Instruction]:
    """VALUMaskWriteHazard, wave64: after a VALU has read an SGPR as a lane mask, its next write is late."""
    if function.wave_size != 64:
        return []
    guarded = []
    for block, masks in _masks_read_before(function).items():
        for index, each in enumerate(block.instructions):
            written = each.writes & (SGPRS | VCC) if each.opcode.is_valu or each.opcode.is_salu else 0
            if written & (masks | _masks_read_by(each)) and not each.opcode.is_call:
                counter = "sa_sdst" if each.opcode.is_salu else "va_vcc" if written & VCC else "va_sdst"
                if not any(drains(it.text, counter) for it in block.instructions[index + 1 : index + 2]):
                    block.instructions.insert(index + 1, instruction(drain(counter)))
                    guarded.append(each)
            masks = _masks_read_after(masks, each)
    if function.kernel is None and not drains(function.blocks[0].instructions[0].text, "sa_sdst"):
        # The call wrote the return address, and could not wait after doing so.
        guarded.append(function.blocks[0].instructions[0])
        function.blocks[0].instructions.insert(0, instruction(drain("sa_sdst")))
    return guarded


def _masks_read_by(each: Instruction) -> int:
    opcode = each.opcode
    if opcode.is_call:
        return SGPRS | VCC
    if opcode.reads_lane_mask:
        return registers_in(each.operands[-1])
    return opcode.implicit_reads & VCC if opcode.is_valu else 0


def _masks_read_after(masks: int, each: Instruction) -> int:
    """An instruction that writes its own mask, as an add with carry may, exposes the next write too."""
    written = each.kills if each.opcode.is_valu or each.opcode.is_salu else 0
    return masks & ~written | _masks_read_by(each)


def _masks_read_before(function: Function) -> dict[Block, int]:
    def scan(block: Block, masks: int) -> tuple[int, int]:
        return reduce(_masks_read_after, block.instructions, masks), masks

    return solve(function, 0 if function.kernel else SGPRS | VCC, scan)


def wait_for_half_loads(function: Function) -> list[Instruction]:
    """D16Writes32BitVgpr: while a 16-bit load is in flight, its register's other half is unsafe too."""

    def step(load: Instruction, counter: str, younger: int, each: Instruction) -> int | Verdict:
        if each.name in MEMORY_WAITS:
            count = counts_waited_for(each.text).get(counter)
            return Verdict.EXPIRED if count is not None and count <= younger else younger
        # Loads of one kind return in order, so the other half may be loaded meanwhile.
        is_in_order = each.opcode.is_lds if load.opcode.is_lds else each.opcode.is_vmem and each.writes
        if (each.reads & ~each.writes if is_in_order else each.reads | each.writes) & load.writes:
            return Verdict.HAZARD
        return min(younger + bool(is_in_order), _LARGEST_COUNT)

    guarded = []
    for block, index in _each_with(function, lambda each: "_d16" in each.name and each.writes):
        load = block.instructions[index]
        counter = "lgkmcnt" if load.opcode.is_lds else "vmcnt"
        guarded += _guard(
            (block, index), 0, partial(step, load, counter), lambda _: "s_waitcnt vmcnt(0) lgkmcnt(0)"
        )
    return guarded
