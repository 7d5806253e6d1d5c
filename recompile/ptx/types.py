"""PTX's types, and those that stand for them in LLVM."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property


@dataclass(frozen=True)
class Type:
    kind: str  # b, u, s, f, bf or pred.
    bits: int  # Of one element.
    lanes: int = 1

    @cached_property
    def is_float(self) -> bool:
        return self.kind in ("f", "bf")

    @cached_property
    def is_signed(self) -> bool:
        return self.kind == "s"

    @cached_property
    def element(self) -> Type:
        return Type(self.kind, self.bits)

    @cached_property
    def size(self) -> int:
        return self.bits * self.lanes // 8

    @cached_property
    def ir(self) -> str:
        """A packed pair is one integer."""
        if not self.is_float or self.lanes > 1:
            return f"i{self.bits * self.lanes}"
        return "bfloat" if self.kind == "bf" else {16: "half", 32: "float", 64: "double"}[self.bits]


TYPES = {
    **{f"{kind}{bits}": Type(kind, bits) for kind in "bus" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": Type("f", bits) for bits in (16, 32, 64)},
    **{f"{kind}16x2": Type(kind, 16, 2) for kind in ("f", "bf", "u", "s")},
    "bf16": Type("bf", 16),
    "b128": Type("b", 128),
    "pred": Type("pred", 1),
}
PRED, U32, S32, U64, F16, BF16, F32, F64 = map(
    TYPES.__getitem__, ("pred", "u32", "s32", "u64", "f16", "bf16", "f32", "f64")
)

# LLVM's number for each state space.
GENERIC, GLOBAL, SHARED, CONSTANT, LOCAL = 0, 1, 3, 4, 5
SPACES = {"global": GLOBAL, "shared": SHARED, "const": CONSTANT, "local": LOCAL}


def pointer_type(space: int) -> str:
    return f"ptr addrspace({space})" if space else "ptr"


def address_type(space: int) -> str:
    return "i32" if space in (SHARED, LOCAL) else "i64"
