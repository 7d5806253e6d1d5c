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

    @property
    def is_generic(self) -> bool:
        return bool(self.members)


@cache
def processors() -> Mapping[str, Processor]:
    import tomllib

    import msgspec

    table = tomllib.loads(Path(__file__).with_name("gpus.toml").read_text("utf-8"))["processors"]
    return {name: msgspec.convert({"name": name, **row}, Processor) for name, row in table.items()}


def processor_with_mach(mach: int) -> Processor | None:
    return next((row for row in processors().values() if row.mach == mach), None)
