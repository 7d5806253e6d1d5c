"""Offer PTX to a GPU older than the one that it was written for. ptxas says what that GPU lacks."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from itertools import accumulate

from fatpack.core.target import Target
from fatpack.formats.device import ptx
from fatpack.recompile.toolchain.ptxas import Complaint

_WORD = re.compile(rb"[\w$%]+")
# They shape a launch or tune a kernel, and mean nothing once it only traps.
_DIRECTIVES = re.compile(
    rb"\.(explicitcluster|blocksareclusters|(reqnctapercluster|maxclusterrank)[ \t\d,]*)"
)


def retargeted(text: bytes, header: ptx.Header, target: Target, newest_version: tuple[int, int]) -> bytes:
    version = ".".join(map(str, min(header.version, newest_version)))
    return _edited(
        text, [(header.version_span, version.encode()), (header.target_span, str(target).encode())]
    )


def blame(text: bytes, complaints: Iterable[Complaint]) -> dict[str, str] | None:
    """What is wrong in each function. None if a complaint is about none of them."""
    line_starts = [0, *accumulate(len(line) + 1 for line in text.split(b"\n"))]
    lines_of = {
        each.name: range(bisect_right(line_starts, each.start), bisect_right(line_starts, each.body.stop) + 1)
        for each in ptx.functions(text)
    }
    owners = {line: name for name, lines in lines_of.items() for line in lines}
    reasons: dict[str, str] = {}
    for complaint in complaints:
        quoted = (word for word in re.findall(r"'([^']+)'", complaint.message) if word in lines_of)
        name = owners.get(complaint.line) or next(quoted, None)
        if name is None:
            return None
        reasons.setdefault(name, complaint.message)
    return reasons


def affected_kernels(text: bytes, reasons: Mapping[str, str]) -> dict[str, str]:
    """Each kernel that has a reason of its own, or may call a function that has."""
    functions = list(ptx.functions(text))
    mentions = {each.name: set(_WORD.findall(text[each.body])) for each in functions}
    calls_pointer = {
        each.name for each in functions if re.search(rb"\.call(prototype|targets)\b", text[each.body])
    }
    kernels, reasons = {each.name for each in functions if each.is_kernel}, dict(reasons)
    pending = [name for name in reasons if name not in kernels]
    while pending:
        callee = pending.pop()
        for name, words in mentions.items():
            if name not in reasons and (callee.encode() in words or name in calls_pointer):
                reasons[name] = f"it may call {callee}: {reasons[callee]}"
                pending += [name] * (name not in kernels)
    return {name: reason for name, reason in reasons.items() if name in kernels}


def with_traps(text: bytes, names: Iterable[str]) -> bytes:
    """Every line keeps its number."""
    doomed, edits = set(names), []
    for function in ptx.functions(text):
        if function.name in doomed:
            head = slice(function.start, function.body.start)
            edits += [
                (head, _DIRECTIVES.sub(b"", text[head])),
                (function.body, b"trap;" + b"\n" * text[function.body].count(b"\n")),
            ]
    return _edited(text, edits)


def _edited(text: bytes, edits: Iterable[tuple[slice, bytes]]) -> bytes:
    parts, at = [], 0
    for span, replacement in edits:
        parts += [text[at : span.start], replacement]
        at = span.stop
    return b"".join([*parts, text[at:]])
