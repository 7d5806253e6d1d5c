"""One file for each translation between generations. Each defines `TRANSLATION`."""

from __future__ import annotations

import importlib
import pkgutil
from functools import cache

from fatpack.recompile.amdgpu.isa.generations import Generation
from fatpack.recompile.amdgpu.passes.translation import Translation


@cache
def translations() -> dict[tuple[Generation, Generation], Translation]:
    """By source and destination."""
    modules = (importlib.import_module(f"{__name__}.{it.name}") for it in pkgutil.iter_modules(__path__))
    found: list[Translation] = [module.TRANSLATION for module in modules]
    return {(source, to): each for each in found for source in each.sources for to in each.destinations}
