"""Find the instructions that a certain kind of constant may reach, since LLVM computes those itself.

The order of instructions is ignored: a register may hold whatever any of them writes to it.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from fatpack.recompile.ptx.syntax import Address, Float, Group, Instruction, Name, Operand, Scope

_SELECTIONS, _ACCESSES = ("selp", "slct"), ("ld", "st")
_Source = str | Address | int | Float  # A register, memory or a literal.


class Sought(NamedTuple):
    is_literal: Callable[[int | Float], bool]
    may_be_made_by: Callable[[str], bool]  # From other constants. This and the next take a mnemonic.
    matters_to: Callable[[str], bool]


class _Step(NamedTuple):
    at: int
    mnemonic: str
    results: list[_Source]
    sources: list[_Source]
    copied: list[_Source]  # Those that a result may be, unchanged.


class ConstantFlow:
    def __init__(self, body: Scope, *, guesses: bool) -> None:
        """With `guesses`, arithmetic on what is a constant only on some paths counts as constant too."""
        steps = [_step(it) for it in body.flattened() if isinstance(it, Instruction) and it.operands]
        self._readers = defaultdict[_Source, list[_Step]](list)
        for step in steps:
            for source in step.sources:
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

        def advance(step: _Step, known: set[_Source]) -> list[_Source]:
            is_constant = known.issuperset(step.sources) or (guesses and not known.isdisjoint(step.copied))
            if step.at in found or not is_constant:
                return []
            found[step.at] = step
            writers_left.subtract(step.results)
            return [it for it in step.results if guesses or not writers_left[it]]

        self._spread([*self._literals], advance)
        return list(found.values())

    def _spread(
        self, pending: list[_Source], advance: Callable[[_Step, set[_Source]], list[_Source]]
    ) -> set[_Source]:
        found = set[_Source]()
        while pending:
            if (source := pending.pop()) not in found:
                found.add(source)
                pending += (it for step in self._readers[source] for it in advance(step, found))
        return found


def _step(instruction: Instruction) -> _Step:
    mnemonic, operands = instruction.mnemonic, instruction.operands
    opcode, is_local = mnemonic.partition(".")[0], ".local" in mnemonic
    results, sources = _parts(operands[:1], is_local), _parts(operands[1:], is_local)
    is_copy = opcode in _ACCESSES or (opcode == "mov" and len(results) == len(sources) == 1)
    copied = sources if is_copy else sources[:2] if opcode in _SELECTIONS else []
    return _Step(instruction.at, mnemonic, results, sources, copied)


def _parts(operands: Sequence[Operand], is_local: bool) -> list[_Source]:
    parts: list[_Source] = []
    for operand in operands:
        if isinstance(operand, Name):
            parts.append(operand.name.partition(".")[0])
        elif isinstance(operand, Group):
            parts += _parts(operand.items, is_local)
        else:  # LLVM follows local memory through any pointer.
            parts.append(Address(None, 0) if is_local and isinstance(operand, Address) else operand)
    return parts
