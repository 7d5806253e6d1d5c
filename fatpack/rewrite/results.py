"""Stage an input whose files have new contents."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from fatpack.core.model import Problem
from fatpack.formats.archives import ar
from fatpack.formats.patchwork import Patchwork
from fatpack.formats.source import Source
from fatpack.rewrite.transaction import Check, Transaction, same_bytes_as
from fatpack.scan.inputs import Input, member_source


@dataclass(frozen=True)
class Rewritten:
    content: Patchwork
    check: Check  # Of what is read back.


def stage_input(
    transaction: Transaction, input: Input, destination: Path, files: Mapping[int, Rewritten]
) -> list[Problem]:
    """`files` are by their index in the input. Returns warnings."""
    if not files:
        return transaction.stage_unchanged(input.source, destination)
    if input.members is None:
        return transaction.stage(input.source, destination, files[0].content, files[0].check)

    changed = {input.file_members[index]: file for index, file in files.items()}
    members, content = (
        input.members,
        ar.lay_out(input.members, {it: new.content for it, new in changed.items()}),
    )

    def check(written: Source) -> list[Problem]:
        faults = same_bytes_as(content)(written)
        for old, new in zip(members, ar.read_members(written), strict=False):
            faults += changed[old].check(member_source(new)) if old in changed else []
        return faults

    return transaction.stage(input.source, destination, content, check)
