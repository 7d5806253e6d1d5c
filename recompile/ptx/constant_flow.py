"""Find the instructions that a certain kind of constant may reach, since LLVM computes those itself.

The order of instructions is ignored: a register may hold whatever any of them writes to it.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from fatpack.recompile.ptx.syntax import Address, Float, Group, Instruction, Name, Operand, Scope

_SELECTIONS, _ACCESSES = ("selp", "slct"), ("ld", "st")
_Place = str | Address  # A register, or memory.
_Source = _Place | int | Float


class Sought(NamedTuple):
    is_literal: Callable[[int | Float], bool]
    may_be_made_by: Callable[[str], bool]  # From other constants. This and the next take a mnemonic.
    matters_to: Callable[[str], bool]


class _Step(NamedTuple):
    at: int
    mnemonic: str
    results: list[_Place]
    sources: list[_Source]
    copied: list[_Source]  # Those that a result may be, unchanged.


class ConstantFlow:
    def __init__(self, body: Scope, *, guesses: bool) -> None:
        """With `guesses`, arithmetic on what is a constant only on some paths counts as constant too."""
        steps = [_step(it) for it in body.flattened() if isinstance(it, Instruction) and it.operands]
        self._readers = defaultdict[_Source, list[_Step]](list)
        for step in steps:
            for source in dict.fromkeys(step.sources):
                self._readers[source].append(step)
        self._literals = [it for it in self._readers if isinstance(it, int | Float)]
        self._computing = [it for it in self._on_constants(steps, guesses) if not it.copied]

    def reached_by(self, sought: Sought) -> set[int]:
        """Each instruction by its `at`."""
        made = (it for step in self._computing if sought.may_be_made_by(step.mnemonic) for it in step.results)
        holders = self._spread(
            [*filter(sought.is_literal, self._literals), *made],
            lambda step, found: [] if found.isdisjoint(step.copied) else step.results,
        )
        return {step.at for it in holders for step in self._readers[it] if sought.matters_to(step.mnemonic)}

    def _on_constants(self, steps: list[_Step], guesses: bool) -> list[_Step]:
        writers_left = Counter(it for step in steps for it in step.results)
        found: dict[int, _Step] = {}

        def advance(step: _Step, known: set[_Source]) -> list[_Place]:
            is_constant = known.issuperset(step.sources) or (guesses and not known.isdisjoint(step.copied))
            if step.at in found or not is_constant:
                return []
            found[step.at] = step
            writers_left.subtract(step.results)
            return [it for it in step.results if guesses or not writers_left[it]]

        self._spread([*self._literals], advance)
        return list(found.values())

    def _spread(
        self, pending: list[_Source], advance: Callable[[_Step, set[_Source]], list[_Place]]
    ) -> set[_Source]:
        found = set[_Source]()
        while pending:
            if (source := pending.pop()) not in found:
                found.add(source)
                pending += (it for step in self._readers[source] for it in advance(step, found))
        return found


def _step(instruction: Instruction) -> _Step:
    mnemonic, (first, *others) = instruction.mnemonic, instruction.operands
    opcode, is_local = mnemonic.partition(".")[0], ".local" in mnemonic
    results = [it for it in _parts(first, is_local) if not isinstance(it, int | Float)]
    sources = [it for operand in others for it in _parts(operand, is_local)]
    is_copy = opcode in _ACCESSES or (opcode == "mov" and len(results) == len(sources) == 1)
    copied = sources if is_copy else sources[:2] if opcode in _SELECTIONS else []
    return _Step(instruction.at, mnemonic, results, sources, copied)


def _parts(operand: Operand, is_local: bool) -> Iterator[_Source]:
    if isinstance(operand, Group):
        for item in operand.items:
            yield from _parts(item, is_local)
    elif isinstance(operand, Name):
        yield operand.name.partition(".")[0]
    else:
        # LLVM follows local memory through any pointer.
        yield Address(None, 0) if isinstance(operand, Address) and is_local else operand
