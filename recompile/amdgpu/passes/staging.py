"""Give each vector register of the source its new place, which for some is in scratch.

An instruction reaches those through a *window* of VGPRs. The window is emptied at the end of each block and
whenever EXEC changes, so that its copies only ever matter in the lanes that were enabled when they were made.
"""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from fatpack.recompile.amdgpu.analysis.liveness import Liveness
from fatpack.recompile.amdgpu.isa.code import Code, Memo, Opcodes, shared
from fatpack.recompile.amdgpu.isa.instruction import Instruction, instruction, parse, spell
from fatpack.recompile.amdgpu.isa.registers import EXEC, SCALARS, name_of
from fatpack.recompile.amdgpu.isa.waits import AWAIT_EVERY_LOAD, AWAIT_LOADS
from fatpack.recompile.amdgpu.passes.spills import SLOT
from fatpack.recompile.amdgpu.program import Block, Function

Span = range  # Consecutive registers, by their bit numbers.
_NEVER = sys.maxsize
# A long jump starts with taking its own address, and nothing may come between its instructions.
_LEAVING = Opcodes(lambda it: it.needs_decoding or it.is_call)


@dataclass(frozen=True)
class Homes:
    """Registers are known by their bit numbers."""

    in_vgprs: Mapping[int, int]
    in_scratch: Sequence[int] = ()
    window: range = range(0)

    def holds(self, span: Span) -> bool:
        """Whether an instruction can name it where it is."""
        first = self.in_vgprs.get(span[0], 0)
        return all(self.in_vgprs.get(word) == first + at for at, word in enumerate(span))


@lru_cache(maxsize=1 << 16)
def spans_of(each: Instruction) -> tuple[Span, ...]:
    """Its vector operands, with those that overlap as one."""
    spans: list[Span] = []
    masks = (it.registers for it in each.operands if it.registers > SCALARS)
    for start, stop in sorted(((it & -it).bit_length() - 1, it.bit_length()) for it in masks):
        if spans and start < spans[-1].stop:
            start, stop = spans[-1].start, max(stop, spans.pop().stop)
        spans.append(range(start, stop))
    return tuple(spans)


def _renamed(each: Instruction, place_of: Callable[[int], int]) -> Instruction:
    operands = list[str](each.operands)
    for at, it in enumerate(each.operands):
        if it.registers > SCALARS:
            first, (before, _, after) = (it.registers & -it.registers).bit_length() - 1, it.parts
            operands[at] = f"{before}{name_of(it.registers >> first << place_of(first))}{after}"
    if tuple(operands) == each.operands:
        return each
    # Rules tell a literal by the old bytes. They are kept only where they still say the same.
    return _parsed(spell(each.text.partition(" ")[0], operands, each.modifiers), each.encoding)


_parsed = lru_cache(maxsize=1 << 16)(parse)


def rename_registers(function: Function, homes: Homes) -> None:
    """For code that needs no window."""
    moved = sum(1 << old for old, new in homes.in_vgprs.items() if old != new)
    renamed = Memo[Instruction, Instruction](lambda each: _renamed(each, homes.in_vgprs.__getitem__))
    for block in function.blocks:
        if block.code.registers & moved:
            block.code = shared(tuple(map(renamed.__getitem__, block.code)))


def stage_registers(kernel: Function, homes: Homes, offset: int, base: int) -> None:
    """Its part of scratch starts at `offset`. `base` is an SGPR to hold that, if one is free."""
    pointing = [f"s_mov_b32 {name_of(base)}, {offset:#x}"] if base else []
    addresses = {
        word: f"{name_of(base)} offset:{SLOT * at}" if base else f"off offset:{offset + SLOT * at}"
        for at, word in enumerate(homes.in_scratch)
    }
    liveness = Liveness(kernel, sum(1 << word for word in homes.in_vgprs))  # A callee may read any of these.
    staged = [_Window(homes, addresses, liveness, block).run(pointing) for block in kernel.blocks]
    for block, code in zip(kernel.blocks, staged, strict=True):
        block.code = code
    if pointing:
        kernel.blocks.insert(0, Block(Code.of(*pointing), next=kernel.blocks[0]))


def _name(word: int) -> str:
    return name_of(1 << word)


class _Window:
    """On its way through one block."""

    def __init__(self, homes: Homes, addresses: Mapping[int, str], liveness: Liveness, block: Block) -> None:
        self._homes, self._addresses, self._liveness, self._block = homes, addresses, liveness, block
        self._code: list[Instruction] = []
        self._index = 0
        self._place_of: dict[int, int] = {}
        self._holder: dict[int, int] = {}
        self._changed = self._loading = 0
        self._uses: dict[int, list[int]] = defaultdict(list)  # The next one last.
        for index, each in reversed(list(enumerate(block.code))):
            for span in spans_of(each):
                for word in span:
                    self._uses[word].append(index)

    def run(self, after_calls: Sequence[str]) -> Code:
        for each in self._block.code:
            self._bring_in(each)
            new = _renamed(each, self._find) if spans_of(each) else each
            if each.writes & EXEC or each in _LEAVING:
                self._release(self._place_of)
            if each.name == "s_barrier":  # Before gfx90a, no access may be running there: nor may a spill.
                self._add(AWAIT_LOADS)
            self._code.append(new)
            self._account_for(each)
            if each.opcode.is_call:  # It survives, but a further translation must see that it is aligned.
                self._add(*after_calls)
            self._index += 1
        self._release(self._place_of)
        return shared(tuple(self._code))

    def _add(self, *lines: str) -> None:
        self._code += map(instruction, lines)

    def _find(self, word: int) -> int:
        return self._place_of.get(word) or self._homes.in_vgprs[word]

    def _account_for(self, each: Instruction) -> None:
        staged = 0
        for span in spans_of(each):
            for word in span:
                self._uses[word].pop()
                staged |= (word in self._place_of) << word
        self._changed |= each.writes & staged
        self._loading &= ~(each.reads & staged)
        self._loading |= 0 if each.opcode.is_valu else each.writes & staged

    def _await_loads(self) -> None:
        self._add(AWAIT_EVERY_LOAD)
        self._loading = 0

    def _release(self, words: Iterable[int]) -> None:
        for word in [it for it in words if it in self._place_of]:
            place, bit = self._place_of.pop(word), 1 << word
            del self._holder[place]
            if self._loading & bit:
                self._await_loads()
            if self._changed & bit and self._liveness.live_after(self._block, self._index - 1) & bit:
                if word in self._addresses:
                    self._add(f"scratch_store_dword off, {_name(place)}, {self._addresses[word]}")
                else:
                    self._add(f"v_mov_b32_e32 {_name(self._homes.in_vgprs[word])}, {_name(place)}")
            self._changed &= ~bit

    def _bring_in(self, each: Instruction) -> None:
        spans = []
        for span in spans_of(each):
            if self._homes.holds(span):
                self._release(span)
            else:
                spans.append(span)
        if not spans:
            return
        spans.sort(key=len, reverse=True)
        if (starts := self._choose_places(spans)) is None:  # What is there stands in the way.
            self._release(self._place_of)
            starts = self._choose_places(spans)
            assert starts is not None  # The window is as wide as any instruction needs.
        wanted = {
            it: start + at for span, start in zip(spans, starts, strict=True) for at, it in enumerate(span)
        }
        misplaced = {word: place for word, place in wanted.items() if self._place_of.get(word) != place}
        self._release([self._holder[place] for place in misplaced.values() if place in self._holder])
        needed, must_wait = each.reads | each.writes & ~each.kills, False
        for word, place in misplaced.items():
            old = self._place_of.get(word) or self._homes.in_vgprs.get(word)
            is_needed = needed >> word & 1
            # Only a load may name a register that an earlier load has yet to write.
            if self._loading >> word & 1 or (old and is_needed and each.writes and not each.opcode.is_valu):
                self._await_loads()
            if is_needed and old:
                self._add(f"v_mov_b32_e32 {_name(place)}, {_name(old)}")
            elif is_needed:
                self._add(f"scratch_load_dword {_name(place)}, off, {self._addresses[word]}")
                must_wait = True
            self._holder.pop(self._place_of.get(word, 0), None)
            self._place_of[word], self._holder[place] = place, word
        self._add(*[AWAIT_LOADS] * must_wait)

    def _choose_places(self, spans: Sequence[Span]) -> list[int] | None:
        """Where each is already, or else in place of what is needed last."""
        window, starts = self._homes.window, []
        idle_until = [self._next_use(self._holder.get(place)) for place in window]
        for span in spans:
            start = self._place_of.get(span[0], 0)
            if not all(self._place_of.get(word) == start + at for at, word in enumerate(span)):
                fits = range(len(window) - len(span) + 1)
                first = max(fits, key=lambda at: min(idle_until[at : at + len(span)]))
                if min(idle_until[first : first + len(span)]) == self._index:
                    return None
                idle_until[first : first + len(span)] = [self._index] * len(span)
                start = window[first]
            starts.append(start)
        return starts

    def _next_use(self, word: int | None) -> int:
        if word is None:
            return _NEVER
        return self._uses[word][-1] if self._uses[word] else _NEVER - 1
