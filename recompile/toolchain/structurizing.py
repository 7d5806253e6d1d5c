"""Keep LLVM 22's back end from three steps that miscompile, as it puts a function's blocks in one order.

- It gives a loop with several entries a single one. If it redirects only one edge of a block, the phis behind
  the other edge lose that block's values.
- It hoists a free instruction, such as an address, out of a block that hands it straight to a phi. Where more
  than two paths meet, some then get the wrong value (LLVM's pull request 183792).
- It may turn two ways back to a loop's beginning into two nested loops, which later passes take for one. A
  lane that leaves the inner one early then loses its predicates.

An empty block on the edge prevents the first two, and one block for all ways back the third. Earlier passes
would remove such blocks, and they make such edges themselves. So code is generated in stages, and the blocks
are added in between. The last stage heeds `fences`, and is repeated while `swaps` doubts its result.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

from fatpack.recompile.toolchain import fences, loops, swaps

M = TypeVar("M")
SetOption = Callable[[str], None]

_NOTHING = 'target triple = "amdgcn-amd-amdhsa"'
_NAME = r'(?:[-\w.$]+|"[^"]*")'
# A line is matched with the break before it, which `re` finds several times faster than it tries `^`.
_BODY = re.compile(r"(\n  define .*)((?>\n(?!  }).*)*+)")
_LABEL = re.compile(rf"\n  ({_NAME}):")
_PHI = re.compile(rf"\n    %{_NAME} = phi .*")
_BRANCH = re.compile(r"\n    br .*")
_SUCCESSOR = re.compile(rf"(?<=label %){_NAME}")
_PREDECESSOR = re.compile(rf"(?<=, %){_NAME}(?= \])")
_HANDED = re.compile(rf"\[ %({_NAME}), %({_NAME}) \]")
_INCOMING = re.compile(rf"\[ .*?, %({_NAME}) \]")
_ENTRIES_PASS, _EXITS_PASS = "fix-irreducible", "unify-loop-exits"  # One follows the other.
# On gfx11, LLVM 22.1.0 leaves the blocks after such a trap unfinished, and crashes (its pull request 174774).
_AFTER_LAST_TRAP = re.compile(r"(@llvm\.trap\(\).*)(?=\n    unreachable)")
_NO_INSTRUCTION = "\n    call void @llvm.amdgcn.wave.barrier()"

_Blocks = dict[str, str]  # By label. An entry block may have none.


def generate(
    module: M, parse: Callable[[str], M], emit: Callable[[M], bytes], set_option: SetOption
) -> bytes:
    """What `emit` should make of the module."""

    def run(module: M, start: str = "", stop: str = "", has_fences: bool = False) -> bytes:
        set_option(f"-start-before={start}")
        set_option(f"-stop-before={stop}")
        set_option(f"-disable-machine-sink={has_fences}")
        try:
            return emit(module)
        finally:  # They hold for the whole process.
            set_option("-start-before=")
            set_option("-stop-before=")
            set_option("-disable-machine-sink=False")

    emit(parse(_NOTHING))  # LLVM learns a pass's name only once it has used it.
    halfway = _Halfway(run(module, stop=_ENTRIES_PASS))
    for blocks in halfway.functions:
        _add_empty_blocks(blocks)
    if not all(loops.is_reducible(_successors(it)) for it in halfway.functions):
        halfway = _Halfway(run(parse(halfway.text()), _ENTRIES_PASS, _EXITS_PASS))
    for blocks in halfway.functions:
        _join_ways_back(blocks)
    text = _AFTER_LAST_TRAP.sub(rf"\1{_NO_INSTRUCTION}", fences.without_stale_loads(halfway.text()))
    callers = set(halfway.callers())
    while True:  # A function that is compiled anew may change the registers of those that call it.
        image = run(parse(text), _EXITS_PASS, has_fences=fences.has_any(text))
        if not (image and callers and (suspects := swaps.suspects(callers, image))):
            return image
        text, callers = swaps.unoptimised(text, suspects), callers - suspects


class _Halfway:
    """What a stage emits. Its IR is the first of some YAML documents, and indented."""

    def __init__(self, emitted: bytes) -> None:
        self._parts = _BODY.split(emitted.decode().removeprefix("--- |").partition("\n...\n")[0])
        self.functions = list(map(_blocks, self._parts[2::3]))

    def callers(self) -> list[str]:
        """Each by its `define` line."""
        functions = zip(self._parts[1::3], self._parts[2::3], strict=True)
        return [head for head, body in functions if swaps.has_calls(body)]

    def text(self) -> str:
        parts = list(self._parts)
        parts[2::3] = (
            "".join(f"\n  {label}:{block}" if label else block for label, block in blocks.items())
            for blocks in self.functions
        )
        return "".join(parts)


def _blocks(body: str) -> _Blocks:
    unnamed, *named = _LABEL.split(body)
    return ({"": unnamed} if unnamed else {}) | dict(zip(named[::2], named[1::2], strict=True))


def _successors(blocks: Mapping[str, str]) -> dict[str, list[str]]:
    return {label: _SUCCESSOR.findall("".join(_BRANCH.findall(it))) for label, it in blocks.items()}


def _renamed(block: str, line: re.Pattern[str], name: re.Pattern[str], old: str, new: str) -> str:
    return line.sub(lambda found: name.sub(lambda it: new if it[0] == old else it[0], found[0]), block)


def _add_empty_blocks(blocks: _Blocks) -> None:
    for number, (source, target) in enumerate(list(_doubtful_edges(blocks))):
        between = f"fatpack.edge.{number}"
        blocks[source] = _renamed(blocks[source], _BRANCH, _SUCCESSOR, target, between)
        blocks[target] = _renamed(blocks[target], _PHI, _PREDECESSOR, source, between)
        blocks[between] = f"\n    br label %{target}"


def _doubtful_edges(blocks: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    successors = _successors(blocks)
    phis = {label: "".join(_PHI.findall(it)) for label, it in blocks.items()}
    is_reducible = loops.is_reducible(successors)
    for source, targets in successors.items():
        for target in filter(phis.get, targets if source else ()):  # An entry block is in no loop.
            if len(targets) > 1:
                is_doubtful = not is_reducible
            else:
                handed = (f"\n    %{it} = " for it, by in _HANDED.findall(phis[target]) if by == source)
                is_doubtful = any(it in blocks[source] and it not in phis[source] for it in handed)
            if is_doubtful:
                yield source, target


def _join_ways_back(blocks: _Blocks) -> None:
    for number, (header, ends) in enumerate(loops.shared_headers(_successors(blocks)).items()):
        joint, phis = f"fatpack.back.{number}", []
        for at, phi in enumerate(_PHI.findall(blocks[header])):
            head, name = phi.partition("[ ")[0], f"%{joint}.{at}"
            incoming = list(_INCOMING.finditer(phi))
            back, others = ([it[0] for it in incoming if (it[1] in ends) == side] for side in (True, False))
            phis.append(f"\n    {name} = {head.partition(' = ')[2]}{', '.join(back)}")
            blocks[header] = blocks[header].replace(phi, f"{head}{', '.join(others)}, [ {name}, %{joint} ]")
        for end in ends:
            blocks[end] = _renamed(blocks[end], _BRANCH, _SUCCESSOR, header, joint)
        blocks[joint] = f"{''.join(phis)}\n    br label %{header}"
