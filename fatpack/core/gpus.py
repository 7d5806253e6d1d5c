"""The table of AMD processors, read from `gpus.toml`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path


@dataclass(frozen=True)
class Processor:
    """One row of the table. `gpus.toml` explains the fields."""

    name: str
    mach: int
    generation: str
    features: tuple[str, ...] = ()
    members: tuple[str, ...] = ()
    vgprs: int | None = None
    errata: tuple[str, ...] = ()
    lacks: tuple[str, ...] = ()
    min_runtime: str | None = None
    runtime_is_bound: bool = False
    products: tuple[str, ...] = ()
    is_new: bool = False
    twin: str | None = None

    @property
    def is_generic(self) -> bool:
        return bool(self.members)

    @property
    def is_known_to_llvm(self) -> bool:
        return not self.is_new or self.twin is not None


@cache
def processors() -> Mapping[str, Processor]:
    import tomllib

    import msgspec

    table = tomllib.loads(Path(__file__).with_name("gpus.toml").read_text("utf-8"))["processors"]
    return {name: msgspec.convert({"name": name, **row}, Processor) for name, row in table.items()}


def llvm_name(processor: str) -> str:
    """What to call it when talking to the LLVM that fatpack uses."""
    row = processors().get(processor)
    return row.twin if row and row.twin else processor


def processor_with_mach(mach: int) -> Processor | None:
    return next((row for row in processors().values() if row.mach == mach), None)
