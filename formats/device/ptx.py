"""PTX text: its header, and where its functions are."""

from __future__ import annotations

import re
from collections.abc import Iterator

from fatpack.core.frozen import frozen
from fatpack.core.target import Target

MAX_HEADER_SIZE = 1 << 16
_BLANK = rb"(?:\s|//[^\n]*+|/\*.*?\*/)*+"
# `re` compiles these on first use. Most runs meet no PTX.
_HEADER = (
    rb"(?s)(?:\xef\xbb\xbf)?%b\.version\s+(?P<version>(\d{1,3})\.(\d{1,3}))%b\.target\s+(?:\w+\s*,\s*)*?"
    rb"(?P<target>(?:sm|compute)_(\d{2,3}[af]?))\b" % (_BLANK, _BLANK)
)
_TOKEN = rb'(?s)//[^\n]*|/\*.*?\*/|"(?:[^"\\\n]|\\.)*+"|\.entry\b|\.func\b|[{};]'
_NAME = rb"\s*(?:\.attribute\s*\((?:[^()]|\([^()]*\))*\)\s*)?(?:\([^()]*\))?\s*([\w$%]+)"


@frozen
class Header:
    version: tuple[int, int]
    target: Target
    version_span: slice
    target_span: slice


@frozen
class Function:
    name: str
    is_kernel: bool
    start: int  # Of `.entry` or `.func`.
    body: slice  # Between its braces.


def read_header(text: bytes) -> Header | None:
    match = re.match(_HEADER, text[:MAX_HEADER_SIZE])
    if match is None:
        return None
    version, target = (int(match[2]), int(match[3])), Target(f"sm_{match[5].decode()}")
    return Header(version, target, slice(*match.span("version")), slice(*match.span("target")))


def functions(text: bytes) -> Iterator[Function]:
    """Those that have a body."""
    depth, head, opened = 0, None, 0
    for token in re.finditer(_TOKEN, text):
        word = token[0]
        if word == b"{":
            depth, opened = depth + 1, opened if depth else token.end()
        elif word == b"}":
            depth -= 1
            if depth == 0 and head and (name := re.compile(_NAME).match(text, head.end())):
                yield Function(
                    name[1].decode(), head[0] == b".entry", head.start(), slice(opened, token.start())
                )
                head = None
        elif depth == 0 and word in (b".entry", b".func"):
            head = token
        elif (
            depth == 0
            and word == b";"
            and head
            and b".pragma" not in text[text.rfind(b"\n", 0, token.start()) : token.start()]
        ):
            head = None  # It was only declared.
