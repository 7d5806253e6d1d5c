"""Abort a kernel whose lanes were to meet, at a barrier or a warp-level operation, and did not.

NVIDIA's GPUs hold a lane at a *meeting* until each lane that it names has come to one, or has ended. A wave
cannot hold some of its lanes, so it goes on without those that are absent. That is right only if they were
on their way to the end. So each lane notes whom it missed, and the kernel aborts if one of those comes to a
later meeting with it, or has missed it too.
"""

from __future__ import annotations

from fatpack.recompile.ptx.builder import Builder, Value, number
from fatpack.recompile.ptx.frame import Frame
from fatpack.recompile.ptx.site import Site
from fatpack.recompile.ptx.syntax import Instruction, Operand
from fatpack.recompile.ptx.types import U32

_FOR_ALL_LANES = ("bar", "barrier", "mma", "wmma", "ldmatrix", "stmatrix", "movmatrix")
_FOR_NAMED_LANES = ("shfl", "vote", "match", "redux", "elect", "bar.warp")
_ALL_LANES = -1


def awaited(step: Instruction) -> Operand | None:
    """The mask of the lanes that it waits for, if it is a meeting."""
    opcode, *modifiers = step.mnemonic.split(".")
    if step.mnemonic.startswith(_FOR_NAMED_LANES):
        return step.operands[-1] if "sync" in modifiers and step.operands else None
    return _ALL_LANES if opcode in _FOR_ALL_LANES else None


def start(frame: Frame, missed: str) -> None:
    """A called function goes on from what its caller has missed."""
    frame.builder.put(frame.missed, Value(frame.missed.type, missed))
    frame.builder.put(frame.late, number(frame.late.type, 0))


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
    present = builder.binary("and", named, _ballot(frame, number("i1", 1)))
    late = builder.binary("and", missed, present)
    builder.put(frame.late, builder.binary("or", builder.get(frame.late), late))
    missed = builder.binary("or", missed, builder.binary("xor", named, present))
    builder.put(frame.missed, missed)
    builder.computed["meeting", named, missed] = ()


def finish(frame: Frame) -> None:
    """At the end of a function. Only at that of a kernel are all lanes together again."""
    builder, needs = frame.builder, frame.needs
    if not (frame.has_meetings or needs.callees or needs.calls_through_pointer):
        return
    if frame.function.is_kernel:
        _note_mutual_misses(frame)
    with builder.only_if(_is_set(builder, _ballot(frame, _is_set(builder, builder.get(frame.late))))):
        builder.intrinsic("trap", "void")


def _note_mutual_misses(frame: Frame) -> None:
    builder, missed = frame.builder, frame.builder.get(frame.missed)
    # Usually those who were missed had ended before any meeting, and then nobody is asked.
    missing_someone = _ballot(frame, _is_set(builder, missed))
    suspects = builder.slot(missed.type)
    builder.put(suspects, _ballot(frame, _is_set(builder, builder.binary("and", missed, missing_someone))))
    builder.fall_into(loop := builder.fresh("suspects"), True)
    left = builder.get(suspects)
    with builder.only_if(_is_set(builder, left)):
        suspect = builder.apply("cttz", left, number("i1", 1))
        bit = builder.binary("shl", 1, suspect)
        missed_it = _ballot(frame, _is_set(builder, builder.binary("and", missed, bit)))
        it_missed = builder.intrinsic("amdgcn.readlane", missed.type, missed, builder.resize(suspect, 32))
        mutual = builder.binary("and", missed_it, it_missed)
        builder.put(frame.late, builder.binary("or", builder.get(frame.late), mutual))
        builder.put(suspects, builder.binary("xor", left, bit))
        builder.leave(f"br label %{loop}")


def _ballot(frame: Frame, condition: Value) -> Value:
    return frame.builder.intrinsic("amdgcn.ballot", frame.missed.type, condition)


def _is_set(builder: Builder, mask: Value) -> Value:
    return builder.compare("ne", mask, 0)
