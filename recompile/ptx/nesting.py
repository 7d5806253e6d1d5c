"""Tell apart nested loops that begin at one label, as nvcc writes them where it can.

LLVM takes them for one loop, whose lanes go round together. A lane that leaves the inner loop early would
then run the rest alone, where PTX has it wait for the others at a barrier or a warp-level operation. So the
ways back that pass such a *meeting* get a beginning of their own.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from fatpack.recompile.ptx.blocks import Blocks, successors_of
from fatpack.recompile.ptx.meetings import MetIn, awaited
from fatpack.recompile.ptx.syntax import Group, Instruction, Name, Operand
from fatpack.recompile.toolchain import loops

_ON_MASKS = ("mov", "and", "or", "xor", "not")


def nest(blocks: Blocks, sources: Mapping[str, Sequence[Instruction]], met_in: MetIn) -> None:
    """`sources` has the instructions that begin in each block of the IR."""
    successors = successors_of(blocks)
    predecessors = loops.predecessors(successors)
    for header, ends in loops.shared_headers(successors).items():
        cycles = {end: loops.body(header, [end], predecessors) for end in ends}
        steps = {end: [it for at in cycle for it in sources.get(at, ())] for end, cycle in cycles.items()}
        in_loop = [it for each in steps.values() for it in each]
        # A way back lies further out if its mask is handed on, and furthest if that is fixed.
        kinds = _varying(in_loop), _not_handed_on(in_loop)
        ranks = {
            end: sum(any(_meets(it, varying, met_in) for it in each) for varying in kinds)
            for end, each in steps.items()
        }
        beginning = header
        for rank in sorted(set(ranks.values()))[1:]:
            outer, branch = f"{header}_outer{rank}", re.compile(rf"label %{beginning}\b")
            for label in blocks.keys() - {end for end, it in ranks.items() if it < rank}:
                blocks[label] = branch.sub(f"label %{outer}", blocks[label])
            # This takes no instruction, and keeps LLVM from removing the block.
            blocks[outer] = f"\ncall void @llvm.amdgcn.wave.barrier()\nbr label %{beginning}"
            beginning = outer


def _varying(steps: Iterable[Instruction]) -> set[Operand]:
    """The registers that get anything but a constant."""
    found = set[Operand]()
    for step in steps:
        is_constant = step.mnemonic.startswith("mov.") and isinstance(step.operands[-1], int)
        if step.operands and not is_constant and not step.mnemonic.startswith("bar.warp"):
            found.update(_flattened(step.operands[:1]))
    return found


def _not_handed_on(steps: Iterable[Instruction]) -> set[Operand]:
    """The varying registers, without masks that come of earlier masks, as in `mask = ballot(mask, more)`."""
    pending, users = list[Operand](), defaultdict[Operand, list[Operand]](list)
    for step in steps:
        is_poll = step.mnemonic.startswith(("vote", "match")) and awaited(step) is not None
        if is_poll or step.mnemonic.partition(".")[0] in _ON_MASKS:
            for source in _flattened(step.operands[-1:] if is_poll else step.operands[1:]):
                users[source] += _varying([step])
        else:
            pending += _varying([step])
    found = set[Operand]()
    while pending:
        found.add(register := pending.pop())
        pending += users.pop(register, ())
    return found


def _flattened(operands: Iterable[Operand]) -> list[Operand]:
    return [it for operand in operands for it in (operand.items if isinstance(operand, Group) else [operand])]


def _meets(step: Instruction, varying: set[Operand], met_in: MetIn) -> bool:
    """A mask that changes with each round names lanes of that round, so no others are waited for."""
    if step.is_call:
        return any(awaited(it) is not None for it in met_in(step.callee))
    mask = awaited(step)
    return mask is not None and not (isinstance(mask, Name) and mask in varying)
