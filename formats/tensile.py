"""Tensile's tables of choices, the `.dat` files from which rocBLAS and hipBLASLt pick each kernel.

A table is MessagePack, with a list of *solutions*, which each name a kernel, and a tree that leads to them.
Rows of the tree are tried in order until one gives a solution, and the last holds compiled kernels for any
GPU. In the lazy layout the leaves of the master's tree are *shards*: tables in files of their own.
"""

from __future__ import annotations

import io
import math
import re
from collections import deque
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import msgspec

from fatpack.core.errors import InputError
from fatpack.formats import streams
from fatpack.formats.budget import Budget, Quantity, damage_left_to_the_scan, over_budget
from fatpack.formats.patchwork import Patchwork, whole
from fatpack.formats.source import Source

MAX_SIZE, MAX_EXPANDED_SIZE = 1 << 30, 256 << 20
Node = dict[str, Any]
Leaf = int | str  # A solution's index, or a shard's name.

_encode = msgspec.msgpack.encode
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_ZSTD_HEADER_SIZE = 18
_MAX_ZLIB_RATIO = 1032
_ALWAYS, _NEVER = {"type": "TruePred"}, {"type": "FalsePred"}
_PROCESSOR = re.compile(rb"\x82\xa4type\xa9Processor\xa5value[\xa6\xa7](gfx[0-9]{1,2}[0-9a-f]{2})")
# A string's header, with its length in one byte, in two, or in the header itself.
_SHARD = re.compile(rb"(?:\xd9(.)|\xda(..)|([\xa0-\xbf]))(?=TensileLibrary_)", re.DOTALL)
_SHORT_LENGTH_MASK = 0x1F
_NO_SOLUTION = -1
# They choose as a whole, so they cannot do without a solution.
_INDIVISIBLE = ("Single", "Placeholder", "DecisionTree")
# rocBLAS never asks for a first stride other than 1, and a solution that allows one serves all the same.
_NOT_OF_THE_KIND = ("useInitialStridesAB", "useInitialStridesCD")
# These repeat a solution's kind, say how it is written, or exclude only matrices that span gigabytes.
_NO_CONDITION = re.compile(
    r"Stride[A-D]Equal|OperationIdentifierEqual|TypesEqual|HighPrecisionAccumulate|StridedBatched|TruePred|"
    r"F32XdlMathOp|StochasticRounding|\w+Compatible|Buffer(Load|Store)OffsetLimitCheck"
)
_TRANSPOSITIONS = {"Ailk": "N", "Alik": "T", "AlikC": "C", "Bljk": "N", "Bjlk": "T", "BjlkC": "C"}


class _Sizes(msgspec.Struct, rename="camel"):
    work_group: list[int]


class Solution(msgspec.Struct, rename="camel"):
    name: str  # Of its kernel.
    index: int
    problem_type: dict[str, str | int | bool]
    problem_predicate: msgspec.Raw
    size_mapping: _Sizes

    @property
    def workgroup_size(self) -> int:
        return math.prod(self.size_mapping.work_group)

    @property
    def kind(self) -> frozenset[tuple[str, object]]:
        """The types and the layout that it multiplies."""
        return frozenset(it for it in self.problem_type.items() if it[0] not in _NOT_OF_THE_KIND)

    @property
    def title(self) -> str:
        """Of its kind, as `Half to Float NT`."""
        words = str(self.problem_type.get("operationIdentifier")).split("_")
        types = dict.fromkeys(str(self.problem_type.get(it)) for it in ("aType", "dType"))
        return f"{' to '.join(types)} {''.join(_TRANSPOSITIONS.get(it, '') for it in words)}"

    @property
    def conditions(self) -> frozenset[bytes]:
        """What else it asks of a product of its kind, such as a size that is a multiple of 8."""
        with _known_form(f"the file that lists {self.name[:60]}"):
            terms = _terms(msgspec.msgpack.decode(self.problem_predicate))
            return frozenset(_encode(it) for it in terms if _is_condition(it))


@dataclass(frozen=True)
class Table:
    name: str
    content: bytes
    codec: streams.Codec | None = None

    @property
    def stored(self) -> bytes:
        if self.codec is None:
            return self.content
        return b"".join(streams.compress(Patchwork.of(self.content), self.codec, jobs=1))

    @property
    def shards(self) -> list[str]:
        """Found without decoding the table, which may have 100 MB."""
        return [self.content[name].decode("latin-1") for _, name in _shard_names(self.content)]

    def has_choices_for(self, gpu: str) -> bool:
        """Other than those for any GPU."""
        return gpu.encode() in _PROCESSOR.findall(self.content)

    def serves_any_card(self, gpu: str) -> bool:
        """Whether it has choices for `gpu` that ask for no number of compute units, and no PCI id."""
        general = ({"type": "Processor", "value": gpu}, _ALWAYS)
        with _known_form(self.name):
            rows = _rows(self._tree) if self._tree["type"] == "Hardware" else [{"predicate": _ALWAYS}]
            return any(all(term in general for term in _terms(row["predicate"])) for row in rows)

    def renamed(self, gpu: str, name: str) -> Table:
        """Makes the choices of `gpu` on any GPU, and has `name` for it in its shards' names.

        Tensile fails to load a table that tests for a processor which it does not know, so no test stays.
        """
        content = _PROCESSOR.sub(
            lambda it: _encode(_ALWAYS if it[1].decode() == gpu else _NEVER), self.content
        )
        if b"Processor" in content:
            raise InputError(f"{self.name} tests for the GPU in an unknown way", "unsupported")
        parts, end = [], 0
        for start, shard in _shard_names(content):  # No container stores its size in bytes.
            parts += [content[end:start], _encode(content[shard].decode("latin-1").replace(gpu, name))]
            end = shard.stop
        return replace(self, content=b"".join([*parts, content[end:]]))

    @cached_property
    def solutions(self) -> dict[int, Solution]:
        with _known_form(self.name):
            return {it.index: it for it in self._part("solutions", list[Solution])}

    def leaves(self, *, on_every_card: bool = False) -> set[Leaf]:
        """Those that can be reached. Some rows are only for cards with a certain number of compute units."""
        with _known_form(self.name):
            return set(_leaves(self._tree, on_every_card))

    def keeping(self, kept: Container[Leaf]) -> Table | None:
        """Without its other leaves, and the solutions that nothing then leads to. None if nothing is left."""
        with _known_form(self.name):
            tree = _keeping(self._tree, kept) if self.leaves() else None
            if tree is None:
                return None
            used = set(_leaves(tree, on_every_card=False))
            read, stored = (self._part("solutions", kind) for kind in (list[Solution], list[msgspec.Raw]))
            solutions = [raw for solution, raw in zip(read, stored, strict=True) if solution.index in used]
            return replace(self, content=_encode(self._parts | {"solutions": solutions, "library": tree}))

    @cached_property
    def _parts(self) -> dict[str, Any]:
        return msgspec.msgpack.decode(self.content, type=dict[str, msgspec.Raw])

    @cached_property
    def _tree(self) -> Any:
        return self._part("library", Node)

    def _part(self, key: str, kind: Any) -> Any:
        return msgspec.msgpack.decode(self._parts[key], type=kind)


@contextmanager
def _known_form(name: str) -> Iterator[None]:
    try:
        yield
    except (msgspec.DecodeError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        problem = f"{name} is not a table of a form that fatpack knows"
        raise InputError(f"{problem} ({type(error).__name__}: {error})", "unsupported") from None


def charge(tables: Iterable[Source], budget: Budget) -> None:
    """One is expanded to learn its size only if it claims none, and could be too large."""
    by_zlib = []
    for source in tables:
        codec, size = _codec(source), None
        if codec is streams.Codec.ZLIB:
            by_zlib.append(source)
        elif codec:
            with suppress(streams.zstd().ZstdError):
                head = source.read(0, min(source.size, _ZSTD_HEADER_SIZE))
                size = streams.zstd().get_frame_info(head).decompressed_size
            _measure(source, codec, budget) if size is None else _reach(source, size, budget)
    if not budget.has_left(Quantity.EXPANDED, _MAX_ZLIB_RATIO * sum(it.size for it in by_zlib)):
        for source in by_zlib:
            _measure(source, streams.Codec.ZLIB, budget)


def read_table(source: Source, budget: Budget) -> Table:
    codec = _codec(source)
    if codec is None:
        if source.size > MAX_SIZE:
            raise over_budget(source, 0, f"the table is larger than the limit of {MAX_SIZE >> 20} MiB")
        return Table(source.name, whole(source).read())
    content = io.BytesIO()
    content.writelines(_expanded(source, codec, budget))
    return Table(source.name, content.getvalue(), codec)


def _codec(source: Source) -> streams.Codec | None:
    """Newer builds add `.zlib` to its name, and some distributions use zstd and keep the name."""
    head = source.read(0, min(source.size, len(_ZSTD_MAGIC)))
    is_zlib = head[:1] == b"\x78"  # A plain table starts with a map.
    return streams.Codec.ZSTD if head == _ZSTD_MAGIC else streams.Codec.ZLIB if is_zlib else None


def _expanded(source: Source, codec: streams.Codec, budget: Budget) -> Iterator[bytes]:
    size = 0
    for chunk in streams.expand(whole(source), codec, streams.Profile()):
        _reach(source, size := size + len(chunk), budget)
        yield chunk


def _measure(source: Source, codec: streams.Codec, budget: Budget) -> None:
    with damage_left_to_the_scan():
        deque(_expanded(source, codec, budget), 0)


def _reach(source: Source, size: int, budget: Budget) -> None:
    budget.reach(source, size)
    if size > MAX_EXPANDED_SIZE:
        raise over_budget(source, 0, f"the table expands beyond the limit of {MAX_EXPANDED_SIZE >> 20} MiB")


def _shard_names(content: bytes) -> Iterator[tuple[int, slice]]:
    """Where the header of each starts, and its text."""
    for match in _SHARD.finditer(content) if b"TensileLibrary_" in content else ():
        length = match[3][0] & _SHORT_LENGTH_MASK if match[3] else int.from_bytes(match[1] or match[2])
        yield match.start(), slice(match.end(), match.end() + length)


def _terms(predicate: Node) -> list[Node]:
    """All of them must hold."""
    if predicate["type"] == "And":
        return [term for each in predicate["value"] for term in _terms(each)]
    return _terms(predicate["value"]) if predicate["type"] == "AMDGPU" else [predicate]


def _is_condition(term: Node) -> bool:
    is_any_size = term["type"].endswith("SizesGreaterOrEqual") and term["value"] == 1
    return not is_any_size and not _NO_CONDITION.fullmatch(term["type"])


def _rows(node: Node, on_every_card: bool = False) -> list[Node]:
    rows = [row for row in node["rows"] if _NEVER not in _terms(row["predicate"])]
    if on_every_card and node["type"] == "Hardware":
        return [row for row in rows if all(term == _ALWAYS for term in _terms(row["predicate"]))]
    return rows


def _leaves(node: Node, on_every_card: bool) -> Iterator[Leaf]:
    match node["type"]:
        case "Single":
            yield from [node["index"]] if node["index"] != _NO_SOLUTION else []
            return
        case "Placeholder":
            yield node["value"]
            return
        case "Hardware" | "Problem":
            children = [row["library"] for row in _rows(node, on_every_card)]
        case "ProblemMap":
            children = list(node["map"].values())
        case "Matching":
            children = list(map(_choice, node["table"]))
        case "DecisionTree":
            defaults = (node[key] for key in ("nullValue", "fallback") if key in node)
            children = [*(tree["value"] for tree in node["trees"]), *defaults]
        case unknown:
            raise LookupError(f"it has a node of type {unknown!r}")
    for child in children:
        yield from _leaves(child, on_every_card)


def _choice(entry: Node) -> Any:
    """Of a benchmarked size. Older tables have a whole node there."""
    return {"type": "Single", "index": entry["index"]} if "index" in entry else entry["value"]


def _keeping(node: Node, kept: Container[Leaf]) -> Node | None:
    """Tensile takes the nearest size that is left in a table, and else goes on to the next row."""
    if node["type"] in _INDIVISIBLE:
        return node if all(leaf in kept for leaf in _leaves(node, on_every_card=False)) else None
    if node["type"] == "Matching":
        table = [entry for entry in node["table"] if _keeping(_choice(entry), kept) == _choice(entry)]
        return node | {"table": table} if table else None
    if node["type"] == "ProblemMap":
        children = {key: new for key, child in node["map"].items() if (new := _keeping(child, kept))}
        return node | {"map": children} if children else None
    rows = [row | {"library": new} for row in _rows(node) if (new := _keeping(row["library"], kept))]
    return node | {"rows": rows} if rows else None
