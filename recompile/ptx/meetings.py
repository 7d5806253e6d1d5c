"""Abort a kernel whose lanes were to meet, at a barrier or a warp-level operation, and did not.

NVIDIA's GPUs hold a lane at a *meeting* until each lane that it names has come to one, or has ended. A wave
cannot hold some of its lanes, so it goes on without those that are absent. That is right only if they were
on their way to the end. So each lane notes whom it missed, and the kernel aborts if one of those comes to a
later meeting with it, has missed it too, or has overrun it (see `stragglers`).
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from fatpack.recompile.ptx.builder import Builder, Value, number
from fatpack.recompile.ptx.frame import Frame
from fatpack.recompile.ptx.linking import Program
from fatpack.recompile.ptx.site import Site
from fatpack.recompile.ptx.special import lane
from fatpack.recompile.ptx.syntax import Address, Instruction, Module, Operand
from fatpack.recompile.ptx.types import U32

_FOR_ALL_LANES = ("bar", "barrier", "mma", "wmma", "ldmatrix", "stmatrix", "movmatrix")
_FOR_NAMED_LANES = ("shfl", "vote", "match", "redux", "elect", "bar.warp")
_MEETINGS = (*_FOR_ALL_LANES, *_FOR_NAMED_LANES)
_ALL_LANES = -1
_UNSHARED = re.compile(r"\.(param|local|const|nc)\b")  # No other lane writes such memory meanwhile.
_ANY_MEETING = Instruction(0, "bar.sync", (0,), None)  # What a call through a pointer may come to.

MetIn = Callable[[str], Sequence[Instruction]]  # What `in_callee` finds for a name.


def awaited(step: Instruction) -> Operand | None:
    """The mask of the lanes that it waits for, if it is a meeting."""
    if not step.mnemonic.startswith(_MEETINGS):
        return None
    if step.mnemonic.startswith(_FOR_NAMED_LANES):
        return step.operands[-1] if ".sync" in step.mnemonic and step.operands else None
    return _ALL_LANES


def is_barrier(step: Instruction) -> bool:
    """Only these meetings order memory accesses."""
    return step.mnemonic.startswith("bar")


def is_barrier_for_all(step: Instruction) -> bool:
    return is_barrier(step) and isinstance(mask := awaited(step), int) and not ~mask % (1 << U32.bits)


def is_access(step: Instruction) -> bool:
    """Whether a barrier must order it. Another barrier counts, as it hands on the accesses of other lanes."""
    has_address = any(isinstance(it, Address) for it in step.operands)
    return step.is_call or is_barrier(step) or (has_address and not _UNSHARED.search(step.mnemonic))


def run_by(step: Instruction, met_in: MetIn) -> Sequence[Instruction]:
    """Its meetings, with the old forms that lack `.sync`: those rely on the lanes being together."""
    if step.is_call:
        return met_in(step.callee)
    return (step,) if step.mnemonic.startswith(_MEETINGS) else ()


def in_callee(program: Program, module: Module, name: str) -> list[Instruction]:
    """What `run_by` finds in the function, and in all that it may call."""
    found, seen, pending = list[Instruction](), set(), [module.functions.get(name)]
    while pending:
        if (function := pending.pop()) is None:
            return [_ANY_MEETING]
        if function.body and function not in seen:
            seen.add(function)
            steps = [it for it in function.body.flattened() if isinstance(it, Instruction)]
            found += (it for it in steps if it.mnemonic.startswith(_MEETINGS))
            pending += (program.home(function).functions.get(it.callee) for it in steps if it.is_call)
    return found


def start(frame: Frame, missed: str) -> None:
    """A called function goes on from what its caller has missed."""
    frame.builder.put(frame.missed, Value(frame.missed.type, missed))
    frame.builder.put(frame.late, number(frame.late.type, 0))
    settle(frame)


def settle(frame: Frame) -> None:
    for slot in (frame.left, frame.overrun):
        frame.builder.put(slot, number(slot.type, 0))


def note(site: Site) -> None:
    frame, builder, mask = site.frame, site.builder, awaited(site.instruction)
    if mask is None:
        return
    if isinstance(mask, int):
        named = number(frame.missed.type, mask)
    else:
        frame.need_warps()
        named = site.read(mask, U32)
    frame.has_meetings, missed = True, builder.get(frame.missed)
    if ("meeting", named, missed) in builder.computed:  # The same lanes are present all through a block.
        return
    present = builder.binary("and", named, frame.ballot(number("i1", 1)))
    late = builder.binary("and", missed, present)
    if not named.text.isdigit():
        late = builder.binary("or", late, _disagreement(frame, named, present))
    builder.put(frame.late, builder.binary("or", builder.get(frame.late), late))
    missed = builder.binary("or", missed, builder.binary("xor", named, present))
    builder.put(frame.missed, missed)
    builder.computed["meeting", named, missed] = ()


def _disagreement(frame: Frame, named: Value, present: Value) -> Value:
    """Only lanes with one mask meet. Each compares with the next that it names, and so all round the ring."""
    builder = frame.builder
    following = builder.binary("add", lane(frame), 1)
    distance = builder.apply("cttz", builder.apply("fshr", present, present, following), number("i1", 0))
    neighbour = builder.binary("urem", builder.binary("add", following, distance), U32.bits)
    its_mask = builder.apply("amdgcn.ds.bpermute", builder.binary("shl", neighbour, 2), named)
    return builder.select(_is_set(builder, present), builder.binary("xor", named, its_mask), 0)


def finish(frame: Frame) -> None:
    """At the end of a function. Only at that of a kernel are all lanes together again."""
    builder, needs = frame.builder, frame.needs
    has_calls = needs.callees or needs.calls_through_pointer
    if not (frame.has_meetings or (has_calls and frame.function.is_kernel)):
        return
    if frame.function.is_kernel:
        _note_mutual_misses(frame)
    with builder.only_if(_is_set(builder, frame.ballot(_is_set(builder, builder.get(frame.late))))):
        builder.intrinsic("trap", "void")


def _note_mutual_misses(frame: Frame) -> None:
    builder, missed = frame.builder, frame.builder.get(frame.missed)
    owed = builder.binary("or", missed, builder.get(frame.overrun))
    frame.left.is_loaded = True  # By lines that `stragglers` adds.
    # Usually those who were missed had ended before any meeting, and then nobody is asked.
    missing_someone = frame.ballot(_is_set(builder, owed))
    suspects = builder.slot(missed.type)
    builder.put(suspects, frame.ballot(_is_set(builder, builder.binary("and", missed, missing_someone))))
    builder.fall_into(loop := builder.fresh("suspects"), True)
    left = builder.get(suspects)
    with builder.only_if(_is_set(builder, left)):
        suspect = builder.apply("cttz", left, number("i1", 1))
        bit = builder.binary("shl", 1, suspect)
        missed_it = frame.ballot(_is_set(builder, builder.binary("and", owed, bit)))
        it_missed = builder.intrinsic("amdgcn.readlane", missed.type, missed, builder.resize(suspect, 32))
        mutual = builder.binary("and", missed_it, it_missed)
        builder.put(frame.late, builder.binary("or", builder.get(frame.late), mutual))
        builder.put(suspects, builder.binary("xor", left, bit))
        builder.leave(f"br label %{loop}")


def _is_set(builder: Builder, mask: Value) -> Value:
    return builder.compare("ne", mask, 0)
