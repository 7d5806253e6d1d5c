"""PTX text: its header, and where its functions are."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from fatpack.core.frozen import frozen
from fatpack.core.target import Target

MAX_HEADER_SIZE = 1 << 16
_LONGEST_PRAGMA = 1024
_BLANK = rb"(?>\s|//[^\n]*+|/\*.*?\*/)*+"
# `re` compiles these on first use. Most runs meet no PTX.
_HEADER = (
    rb"(?s)(?:\xef\xbb\xbf)?%b\.version\s+(?P<version>(\d{1,3})\.(\d{1,3}))%b\.target\s+(?:\w+\s*,\s*)*?"
    rb"(?P<target>(?:sm|compute)_(\d{2,3}[af]?))\b" % (_BLANK, _BLANK)
)
# A comment or a string that has no end is a token too, or each would be searched again to the end.
_TOKEN = rb'(?s)//[^\n]*|/\*.*?(?:\*/|\Z)|"(?>[^"\\\n]|\\.)*+"?|\.entry\b|\.func\b|[{};]'
_NAME = rb"\s*+(?:\.attribute\s*\((?:[^()]|\([^()]*\))*\)\s*+)?(?:\([^()]*\))?\s*+([\w$%]+)"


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


def joined(modules: Iterable[bytes]) -> bytes:
    """As one text, for the compiler to link."""
    return b"\n\0\n".join(it.rstrip(b"\0") for it in modules)


def _ends_pragma(text: bytes, at: int) -> bool:
    return b".pragma" in text[max(at - _LONGEST_PRAGMA, 0) : at].rpartition(b"\n")[2]


def functions(text: bytes) -> Iterator[Function]:
    """Those that have a body."""
    depth, head, opened = 0, None, 0
    for token in re.finditer(_TOKEN, text):
        word = token[0]
        if word == b"{":
            depth, opened = depth + 1, opened if depth else token.end()
        elif word == b"}":
            depth -= 1
            if depth == 0 and head:
                if name := re.compile(_NAME).match(text, head.end(), opened):
                    yield Function(
                        name[1].decode(), head[0] == b".entry", head.start(), slice(opened, token.start())
                    )
                head = None
        elif depth == 0 and word in (b".entry", b".func"):
            head = token
        elif depth == 0 and word == b";" and head and not _ends_pragma(text, token.start()):
            head = None  # It was only declared.
