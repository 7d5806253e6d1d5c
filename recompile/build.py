"""Carry out one recipe."""

from __future__ import annotations

from functools import cache

from fatpack.core.errors import RefusedError
from fatpack.core.model import Method
from fatpack.formats.device.code_object import EDITABLE_VERSIONS, read_code_object
from fatpack.formats.source import Source
from fatpack.recompile.recipe import Product, Recipe
from fatpack.recompile.routes import find_route


def build(recipe: Recipe, donor: Source) -> Product:
    """Raises `RefusedError` if the result would not be sound, and `InputError` if the donor is corrupt."""
    route = find_route(recipe.source.processor, recipe.result.processor, recipe.method)
    if route is None:
        raise RefusedError(
            f"there is no way to {recipe.method} {recipe.source} as {recipe.result}", "no-route"
        )
    code = read_code_object(donor)
    if not code.is_loadable or code.version not in EDITABLE_VERSIONS:
        raise RefusedError(
            f"the {recipe.source} image is not a linked HSA code object of version 4, 5 or 6",
            "code-object-version",
        )
    if code.target != recipe.source:
        raise donor.error(0, f"the image is listed as {recipe.source}, but its ELF header says {code.target}")

    if recipe.method is Method.RELABEL:
        from fatpack.recompile.strategies.relabel import relabel

        return relabel(recipe, route, code)

    from fatpack.recompile.strategies.translate import translate

    return translate(recipe, code)


def toolchain_versions(recipe: Recipe) -> dict[str, str]:
    return dict(_llvm_version()) if recipe.needs_llvm else {}


@cache
def _llvm_version() -> tuple[tuple[str, str], ...]:
    from importlib.metadata import version

    from fatpack.recompile.toolchain import llvm

    return ((llvm.DISTRIBUTION, version(llvm.DISTRIBUTION)),) if llvm.is_installed() else ()
