"""Keep LLVM 22's back end from three steps that miscompile, as it puts a function's blocks in one order.

- It gives a loop with several entries a single one. If it redirects only one edge of a block, the phis behind
  the other edge lose that block's values.
- It hoists a free instruction, such as an address, out of a block that hands it straight to a phi. Where more
  than two paths meet, some then get the wrong value (LLVM's pull request 183792).
- It may turn two ways back to a loop's beginning into two nested loops, which later passes take for one. A
  lane that leaves the inner one early then loses its predicates.

An empty block on the edge prevents the first two, and one block for all ways back the third. Earlier passes
would remove such blocks, and they make such edges themselves. So code is generated in stages, and the blocks
are added in between.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

from fatpack.recompile.toolchain import loops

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
_INCOMING = re.compile(rf"\[ .*?, %({_NAME}) \]")
_ENTRIES_PASS, _EXITS_PASS = "fix-irreducible", "unify-loop-exits"  # One follows the other.

_Blocks = dict[str, str]  # By label. An entry block may have none.


def generate(
    module: M, parse: Callable[[str], M], emit: Callable[[M], bytes], set_option: SetOption
) -> bytes:
    """What `emit` should make of the module."""

    def run(module: M, start: str = "", stop: str = "") -> bytes:
        set_option(f"-start-before={start}")
        set_option(f"-stop-before={stop}")
        try:
            return emit(module)
        finally:  # They hold for the whole process.
            set_option("-start-before=")
            set_option("-stop-before=")

    emit(parse(_NOTHING))  # LLVM learns a pass's name only once it has used it.
    text = _edited(_as_ir(run(module, stop=_ENTRIES_PASS)), _add_empty_blocks)
    if not all(loops.is_reducible(_successors(_blocks(it))) for it in _FUNCTION.findall(text)):
        text = _as_ir(run(parse(text), _ENTRIES_PASS, _EXITS_PASS))
    return run(parse(_edited(text, _join_ways_back)), _EXITS_PASS)


def _as_ir(halfway: bytes) -> str:
    """It is the first of some YAML documents, and indented."""
    return halfway.decode().removeprefix("--- |\n").partition("\n...\n")[0]


def _edited(text: str, edit: Callable[[_Blocks], None]) -> str:
    def edited(function: re.Match[str]) -> str:
        edit(blocks := _blocks(function[1]))
        body = "".join(f"  {label}:{block}" if label else block for label, block in blocks.items())
        return function[0].replace(function[1], body)

    return _FUNCTION.sub(edited, text)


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
        blocks[between] = f"\n    br label %{target}\n"


def _doubtful_edges(blocks: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    successors = _successors(blocks)
    phis = {label: "".join(_PHI.findall(it)) for label, it in blocks.items()}
    handed = {label: set(_HANDED.findall(it)) for label, it in phis.items()}
    is_reducible = loops.is_reducible(successors)
    for source, targets in successors.items():
        for target in filter(phis.get, targets if source else ()):  # An entry block is in no loop.
            if len(targets) > 1:
                is_doubtful = not is_reducible
            else:
                is_doubtful = any((it, source) in handed[target] for it in _COMPUTED.findall(blocks[source]))
            if is_doubtful:
                yield source, target


def _join_ways_back(blocks: _Blocks) -> None:
    for number, (header, ends) in enumerate(loops.shared_headers(_successors(blocks)).items()):
        joint, phis = f"fatpack.back.{number}", []
        for at, phi in enumerate(_PHI.findall(blocks[header])):
            head, name = phi.partition("[ ")[0], f"%{joint}.{at}"
            incoming = list(_INCOMING.finditer(phi))
            back, others = ([it[0] for it in incoming if (it[1] in ends) == side] for side in (True, False))
            phis.append(f"    {name} = {head.partition(' = ')[2]}{', '.join(back)}\n")
            blocks[header] = blocks[header].replace(phi, f"{head}{', '.join(others)}, [ {name}, %{joint} ]")
        for end in ends:
            blocks[end] = _renamed(blocks[end], _BRANCH, _SUCCESSOR, header, joint)
        blocks[joint] = f"\n{''.join(phis)}    br label %{header}\n"
