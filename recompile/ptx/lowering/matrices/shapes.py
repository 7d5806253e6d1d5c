"""The types and shapes of matrix products, and the order of their tiles in a list of registers."""

from __future__ import annotations

import re
from typing import NamedTuple

from fatpack.recompile.ptx.builder import Value
from fatpack.recompile.ptx.errors import UnsupportedError
from fatpack.recompile.ptx.lowering.matrices.lanes import LINES, QUARTERS
from fatpack.recompile.ptx.site import Site
from fatpack.recompile.ptx.types import F32, F64, S32, U32, Type

Tile = tuple[int, int]  # How many tiles lie before it, across its lines and along them.
_SHAPE = re.compile(r"m(\d{1,3})n(\d{1,3})k(\d{1,3})")
_ELEMENT = re.compile(r"(b?f|tf|[sub])\d+|e\dm\d")


class Element(NamedTuple):
    name: str
    bits: int
    sums: tuple[str, ...] = ()  # The types that its products may be added to.

    @property
    def is_float(self) -> bool:
        return "f" in self.name

    @property
    def is_signed(self) -> bool:
        return self.name.startswith("s")

    @property
    def register(self) -> Type:
        return {"f32": F32, "f64": F64, "s32": S32}.get(self.name, U32)

    @property
    def in_register(self) -> int:
        return max(32 // self.bits, 1)


_ELEMENTS = {
    element.name: element
    for element in (
        Element("f16", 16, ("f16", "f32")),
        Element("bf16", 16, ("f32",)),
        Element("tf32", 32, ("f32",)),
        Element("f64", 64, ("f64",)),
        *(Element(name, int(name[1:]), ("s32",)) for name in ("s8", "u8", "s4", "u4", "b1")),
        Element("f32", 32),
        Element("s32", 32),
    )
}
F16 = _ELEMENTS["f16"]
# By the bits of a factor's element.
MMA_SHAPES = {
    1: ("m8n8k128", "m16n8k128", "m16n8k256"),
    4: ("m8n8k32", "m16n8k32", "m16n8k64"),
    8: ("m8n8k16", "m16n8k16", "m16n8k32"),
    16: ("m16n8k8", "m16n8k16"),
    32: ("m16n8k4", "m16n8k8"),
    64: ("m8n8k4", "m16n8k4", "m16n8k8", "m16n8k16"),
}
WMMA_SHAPES = {
    1: ("m8n8k128",),
    4: ("m8n8k32",),
    **dict.fromkeys((8, 16), ("m16n16k16", "m32n8k16", "m8n32k16")),
    32: ("m16n16k8",),
    64: ("m8n8k4",),
}


class Shape(NamedTuple):
    """A is m by k, and B is k by n.

    The lines of the sum are those of the *long* factor. That is A, unless B has more: NVIDIA then computes
    the transposed product.
    """

    m: int
    n: int
    k: int

    def __str__(self) -> str:
        return f"m{self.m}n{self.n}k{self.k}"

    @property
    def long_factor(self) -> str:
        return "b" if self.n > self.m else "a"

    def factor_tiles(self, factor: str, element: Element) -> list[Tile]:
        """The long factor goes in bands of two tiles across, and the other in bands of one."""
        across = (self.m if factor == "a" else self.n) // LINES
        band = min(across, 2) if factor == self.long_factor else 1
        along = range(self.k // (QUARTERS * element.in_register))
        return [
            (first + it, step) for first in range(0, across, band) for step in along for it in range(band)
        ]

    def sum_tiles(self) -> list[Tile]:
        along, across = sorted((self.m // LINES, self.n // LINES))
        return [(it, step) for step in range(along) for it in range(across)]


def take_shape(site: Site) -> Shape:
    for modifier in site.modifiers:
        if match := _SHAPE.fullmatch(modifier):
            site.take(modifier)
            return Shape(*map(int, match.groups()))
    raise UnsupportedError("it names no shape")


def take_elements(site: Site, *counts: int) -> list[Element]:
    """In the order in which they are written. Some are types nowhere else in PTX."""
    names = [it for it in site.instruction.mnemonic.split(".") if _ELEMENT.fullmatch(it)]
    for name in names:
        if name not in _ELEMENTS:
            raise UnsupportedError(f".{name} has no translation")
        site.take(name)
    if len(names) not in counts:
        raise UnsupportedError("it has no translation for these types")
    return [_ELEMENTS[it] for it in names]


def check_factor(shape: Shape, element: Element, known: dict[int, tuple[str, ...]]) -> None:
    if not element.sums or str(shape) not in known[element.bits]:
        raise UnsupportedError(f"the shape .{shape} has no translation for .{element.name}")


def wmma_sums(shape: Shape) -> set[str]:
    return {name for it in _ELEMENTS.values() if str(shape) in WMMA_SHAPES[it.bits] for name in it.sums}


def wmma_register_count(element: Element, tiles: int) -> int:
    """A fragment of f16 has room for what sm_70 needs. Later GPUs fill it with copies."""
    return 8 if element is F16 else tiles


class Product(NamedTuple):
    """Of a band of the long factor, one or two tiles across, and a band of the other."""

    long: list[list[Value]]  # By tile across, and then along.
    short: list[Value]
    elements: tuple[Element, Element]  # Of these two.
    addends: tuple[Value, ...]  # Two for each tile across. They have 32 bits or more.
