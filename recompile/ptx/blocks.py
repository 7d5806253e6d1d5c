"""A function's IR as blocks of text, for the steps that rearrange it once it is written."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fatpack.recompile.ptx.builder import Value
from fatpack.recompile.toolchain import loops

Blocks = dict[str, str]  # By label. Each line of a block has a break before it.

RETURN = "return"  # Every way through a function's own statements ends here.
_LABEL = re.compile(r"\n(\w+):(?=\n)")
_SUCCESSOR = re.compile(r"(?<=label %)\w+")


class Fork(NamedTuple):
    """A conditional branch. The first way is taken if the condition holds."""

    condition: Value
    ways: Sequence[str]

    def __str__(self) -> str:
        return f"br {self.condition}, label %{self.ways[0]}, label %{self.ways[1]}"


def split(body: str) -> Blocks:
    _, *parts = _LABEL.split(f"\n{body}")
    return dict(zip(parts[::2], parts[1::2], strict=True))


def joined(blocks: Mapping[str, str]) -> str:
    return "\n".join(f"{label}:{block}" for label, block in blocks.items())


def fork_of(terminator: str) -> Fork:
    return Fork(
        Value("i1", terminator.removeprefix("br i1 ").partition(",")[0]), _SUCCESSOR.findall(terminator)
    )


def successors_of(blocks: Mapping[str, str]) -> dict[str, list[str]]:
    return {label: _SUCCESSOR.findall(it) for label, it in blocks.items()}


def live_successors(blocks: Mapping[str, str]) -> loops.Graph:
    """Of the blocks that can run, up to `RETURN`."""
    successors = successors_of(blocks)
    successors[RETURN] = []
    live = loops.reached([next(iter(blocks))], successors)
    return {label: targets for label, targets in successors.items() if label in live}
