"""Cut PTX into tokens. Only an error needs a token's place, so that is found when one is reported."""

from __future__ import annotations

import re
from bisect import bisect_right
from functools import cached_property

from fatpack.recompile.ptx.errors import MalformedError

END = ""
NEXT_MODULE = "\0"  # Between modules that are linked.
MOST_NESTING = 64  # Of blocks, initialisers and expressions.
_TOKEN = re.compile(
    r"""(?>\s+|//[^\n]*|/\*.*?\*/|\#[ \t]*(?:line[ \t]+)?\d[^\n]*)*+
    ( [A-Za-z_$%][\w$]*(?:\.\w+(?:::\w+)*)*      # A name, or an opcode with its modifiers.
    | \.[A-Za-z_]\w*(?:::\w+)*
    | (?:\d+\.\d*|\.\d+|\d+(?=[eE]))(?:[eE][-+]?\d+)? | \d\w*
    | "(?>[^"\\\n]|\\.)*+"
    | /\*.* | << | >> | [<>=!]= | && | \|\| | . | \Z )""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)


class Tokens:
    def __init__(self, text: str) -> None:
        self._text = text
        self.all: list[str] = [*_TOKEN.findall(text), END]
        self.at = 0

    @classmethod
    def of_image(cls, image: bytes) -> Tokens:
        return cls(image.rstrip(b"\0").decode("utf-8-sig", "replace"))

    @property
    def next(self) -> str:
        return self.all[self.at]

    def take(self) -> str:
        token = self.all[self.at]
        if token == END:
            raise self.error("the text ends too soon")
        self.at += 1
        return token

    def accept(self, token: str) -> bool:
        found = self.all[self.at] == token
        self.at += found
        return found

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.unexpected(f"`{token}`")

    def name(self) -> str:
        if not is_name(self.next) or "." in self.next:
            raise self.unexpected("a name")
        return self.take()

    def unexpected(self, wanted: str) -> MalformedError:
        found = "a comment that is never closed" if self.next.startswith("/*") else ascii(self.next[:40])
        return self.error(f"expected {wanted}, and found {found if self.next else 'the end'}")

    def error(self, reason: str) -> MalformedError:
        return MalformedError(reason, self.at)

    def check_depth(self, depth: int) -> None:
        if depth > MOST_NESTING:
            raise self.error(f"this is nested more than {MOST_NESTING} deep")

    def place(self, at: int) -> tuple[int, int]:
        """The line and the column of a token, from 1."""
        offset = self._offsets[min(at, len(self._offsets) - 1)]
        line = bisect_right(self._line_starts, offset)
        return line, offset - self._line_starts[line - 1] + 1

    def line(self, at: int) -> str:
        """In words. Each of several modules has its own lines."""
        line = self.place(at)[0]
        if not self._module_lines:
            return f"line {line}"
        before = bisect_right(self._module_lines, line - 1)
        return f"line {line - [0, *self._module_lines][before]} of module {before + 1}"

    @cached_property
    def _module_lines(self) -> list[int]:
        """The line before each module but the first."""
        return [self.place(at)[0] for at, token in enumerate(self.all) if token == NEXT_MODULE]

    @cached_property
    def _offsets(self) -> list[int]:
        return [match.start(1) for match in _TOKEN.finditer(self._text)]

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self._text))]


def is_name(token: str) -> bool:
    return token[:1].isascii() and (token[:1].isalpha() or (len(token) > 1 and token[0] in "_$%"))
