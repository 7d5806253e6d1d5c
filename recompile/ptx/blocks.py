"""A function's IR as blocks of text, for the steps that rearrange it once it is written."""

from __future__ import annotations

import re
from collections.abc import Mapping

Blocks = dict[str, str]  # By label. Each line of a block has a break before it.

_LABEL = re.compile(r"\n(\w+):(?=\n)")
_SUCCESSOR = re.compile(r"(?<=label %)\w+")


def split(body: str) -> Blocks:
    _, *parts = _LABEL.split(f"\n{body}")
    return dict(zip(parts[::2], parts[1::2], strict=True))


def joined(blocks: Mapping[str, str]) -> str:
    return "\n".join(f"{label}:{block}" for label, block in blocks.items())


def successors_of(blocks: Mapping[str, str]) -> dict[str, list[str]]:
    return {label: _SUCCESSOR.findall(it) for label, it in blocks.items()}


def before_terminator(block: str, line: str) -> str:
    lines, _, terminator = block.rpartition("\n")
    return f"{lines}\n{line}\n{terminator}"
