"""The new content of a binary."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from fatpack.core.model import Problem
from fatpack.formats import wrapped
from fatpack.formats.archives import ar
from fatpack.formats.patchwork import Patchwork, whole
from fatpack.formats.source import Source
from fatpack.manifests.schema import Manifest
from fatpack.scan.inputs import Input, member_source

Check = Callable[[Source], list[Problem]]


@dataclass(frozen=True)
class Rewritten:
    content: Patchwork
    check: Check  # Of what is read back.
    manifest: Manifest | None = None  # That of a file, without its undo recipe.


def as_it_is(content: Patchwork, manifest: Manifest | None = None) -> Rewritten:
    """Content that is right already, so that only its writing needs a check."""

    def check(written: Source) -> list[Problem]:
        same = Patchwork.of(whole(written)).has_same_bytes(content)
        return [] if same else [Problem("io", f"{written.name} does not hold what was written")]

    return Rewritten(content, check, manifest)


def wrapped_like(input: Input, file: Rewritten) -> Rewritten:
    """Compressed as a whole, if `input` is."""
    if (codec := input.wrapping) is None:
        return file
    content = Patchwork.of(wrapped.wrap(file.content, codec))
    return Rewritten(content, lambda written: file.check(wrapped.unwrap(written, codec)), file.manifest)


def with_files(input: Input, files: Mapping[int, Rewritten]) -> Rewritten:
    """`files` are by their index in the input."""
    if input.members is None:
        return wrapped_like(input, files[0])
    members, changed = input.members, {input.file_members[index]: file for index, file in files.items()}
    content = ar.lay_out(members, {it: new.content for it, new in changed.items()})

    def check(written: Source) -> list[Problem]:
        faults = as_it_is(content).check(written)
        for old, new in zip(members, ar.read_members(written), strict=False):
            faults += changed[old].check(member_source(new)) if old in changed else []
        return faults

    return Rewritten(content, check)


def signature_dropped(name: str, signature: str) -> Problem:
    problem = "would be false of the new content, and is dropped; sign it again"
    return Problem("signature-dropped", f"{name}: the signature ({signature}) {problem}")
