"""Keep LLVM 22's back end from two steps that miscompile, as it puts a function's blocks in one order.

- It gives a loop with several entries a single one. If it redirects only one edge of a block, the phis behind
  the other edge lose that block's values.
- It hoists a free instruction, such as an address, out of a block that hands it straight to a phi. Where more
  than two paths meet, some then get the wrong value (LLVM's pull request 183792).

An empty block on the edge prevents either. Earlier passes would remove it, and they make such edges
themselves. So code is generated in two halves, and the blocks are added in between.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

M = TypeVar("M")
SetOption = Callable[[str], None]

_NOTHING = 'target triple = "amdgcn-amd-amdhsa"'
_NAME = r'(?:[-\w.$]+|"[^"]*")'
_FUNCTION = re.compile(r"^  define [^\n]*\n(.*?)^  }$", re.MULTILINE | re.DOTALL)
_LABEL = re.compile(rf"^  ({_NAME}):", re.MULTILINE)
_PHI = re.compile(rf"^    %{_NAME} = phi .*", re.MULTILINE)
_COMPUTED = re.compile(rf"^    %({_NAME}) = (?!phi )", re.MULTILINE)
_BRANCH = re.compile(r"^    br .*", re.MULTILINE)
_SUCCESSOR = re.compile(rf"(?<=label %){_NAME}")
_PREDECESSOR = re.compile(rf"(?<=, %){_NAME}(?= \])")
_HANDED = re.compile(rf"\[ %({_NAME}), %({_NAME}) \]")


def generate(
    module: M, parse: Callable[[str], M], emit: Callable[[M], bytes], set_option: SetOption
) -> bytes:
    """What `emit` should make of the module."""
    emit(parse(_NOTHING))  # LLVM learns a pass's name only once it has used it.
    with _limited(set_option, "-stop-before"):
        halfway = emit(module)
    # It is the IR, indented, as the first of some YAML documents.
    text = halfway.decode().removeprefix("--- |\n").partition("\n...\n")[0]
    text = _FUNCTION.sub(lambda it: it[0].replace(it[1], _with_empty_blocks(it[1])), text)
    with _limited(set_option, "-start-before"):
        return emit(parse(text))


@contextmanager
def _limited(set_option: SetOption, option: str) -> Iterator[None]:
    set_option(f"{option}=fix-irreducible")
    try:
        yield
    finally:
        set_option(f"{option}=")  # It holds for the whole process.


def _with_empty_blocks(body: str) -> str:
    unnamed, *named = _LABEL.split(body)
    blocks = {"": unnamed} if unnamed else {}  # An entry block is in no loop, and no branch leads to it.
    blocks |= zip(named[::2], named[1::2], strict=True)
    added = []
    for number, (source, target) in enumerate(list(_doubtful_edges(blocks))):
        between = f"fatpack.edge.{number}"
        blocks[source] = _renamed(blocks[source], _BRANCH, _SUCCESSOR, target, between)
        blocks[target] = _renamed(blocks[target], _PHI, _PREDECESSOR, source, between)
        added.append(f"  {between}:\n    br label %{target}\n")
    return "".join([*(f"  {label}:{block}" if label else block for label, block in blocks.items()), *added])


def _renamed(block: str, line: re.Pattern[str], name: re.Pattern[str], old: str, new: str) -> str:
    return line.sub(lambda found: name.sub(lambda it: new if it[0] == old else it[0], found[0]), block)


def _doubtful_edges(blocks: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    successors = {label: _SUCCESSOR.findall("".join(_BRANCH.findall(it))) for label, it in blocks.items()}
    phis = {label: "".join(_PHI.findall(it)) for label, it in blocks.items()}
    handed = {label: set(_HANDED.findall(it)) for label, it in phis.items()}
    is_reducible = _is_reducible(successors)
    for source, targets in successors.items():
        for target in filter(phis.get, targets if source else ()):
            if len(targets) > 1:
                is_doubtful = not is_reducible
            else:
                is_doubtful = any((it, source) in handed[target] for it in _COMPUTED.findall(blocks[source]))
            if is_doubtful:
                yield source, target


def _is_reducible(successors: Mapping[str, list[str]]) -> bool:
    """Whether each loop has one entry. If so, merging blocks into their only predecessor leaves just one."""
    after = {label: set(targets) - {label} for label, targets in successors.items()}
    before: dict[str, set[str]] = {label: set() for label in after}
    for label, targets in after.items():
        for target in targets:
            before[target].add(label)
    pending = list(after)
    while pending:
        if len(before.get(label := pending.pop(), ())) == 1:
            (owner,) = before.pop(label)
            after[owner].remove(label)
            for target in after.pop(label):
                before[target].remove(label)
                if target != owner:
                    before[target].add(owner)
                    after[owner].add(target)
                pending.append(target)
    return len(after) == 1
