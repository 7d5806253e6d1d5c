"""Carry out one recipe."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, reduce
from itertools import pairwise

from fatpack.core.errors import RefusedError
from fatpack.core.gpus import processors
from fatpack.core.model import Method
from fatpack.core.target import Target
from fatpack.formats.device.code_object import EDITABLE_VERSIONS, CodeObject, read_code_object
from fatpack.formats.source import Source
from fatpack.recompile.recipe import Ir, Product, Recipe, Sample, refused
from fatpack.recompile.routes import Route, find_route


def build(recipe: Recipe, donor: Source, sample: Sample = None) -> Product:
    """Raises `RefusedError` if the result would not be sound, and `InputError` if the donor is corrupt."""
    if recipe.uses_ptxas:
        from fatpack.recompile.strategies.compile_ptx import compile_ptx

        return compile_ptx(recipe, donor)
    product = _recompile(recipe, donor, sample) if recipe.ir else _from_machine_code(recipe, donor, sample)
    return replace(product, toolchain=toolchain_versions(recipe))


def _recompile(recipe: Recipe, donor: Source, sample: Sample) -> Product:
    from fatpack.recompile.strategies import compile_bitcode

    if recipe.ir is Ir.PTX:
        from fatpack.recompile.strategies.port_ptx import port_ptx

        return port_ptx(recipe, donor, sample)
    if recipe.ir is Ir.SPIRV:
        from fatpack.recompile.strategies.compile_spirv import compile_spirv

        return compile_spirv(recipe, donor)
    if recipe.ir is Ir.BITCODE:
        return compile_bitcode.retarget_bitcode(recipe, donor)
    return compile_bitcode.compile_embedded(recipe, read_donor(recipe, donor))


def _from_machine_code(recipe: Recipe, donor: Source, sample: Sample) -> Product:
    route = find_route(recipe.source.processor, recipe.result.processor, recipe.method)
    code = read_donor(recipe, donor)
    if route is None and recipe.method is Method.RELABEL and not code.has_functions:
        route = Route(recipe.method, recipe.source.processor, recipe.result.processor, (), "it has no code")
    if route is None:
        raise refused(recipe, "there is no such route", "no-route")

    if recipe.method is Method.RELABEL:
        from fatpack.recompile.strategies.relabel import relabel

        return relabel(recipe, route, code, sample)

    from fatpack.recompile.strategies.translate import translate

    if not route.through:
        return translate(recipe, code, sample=sample)
    stops = [recipe.source, *(_stop(name, recipe.source) for name in route.through), recipe.result]
    products: list[Product] = []
    try:
        for at, (source, result) in enumerate(pairwise(stops)):
            if products:
                code = read_code_object(Source.of_bytes(f"the {source} translation", products[-1].image))
            lacked = tuple(name for it in stops[at + 2 :] for name in processors()[it.processor].lacks)
            leg = replace(recipe, source=source, result=result)
            products.append(translate(leg, code, sample=sample, lacked_later=lacked))
    except RefusedError as error:
        way = f"on the way from {recipe.source} to {recipe.result} through {' and '.join(route.through)}"
        raise type(error)(f"{error.message}, {way}", error.code) from None
    return reduce(lambda first, second: second.after(first), products)


def _stop(name: str, source: Target) -> Target:
    """Where two translations of a chain meet, the code keeps the settings that it was built for."""
    supported = processors()[name].features
    return Target(name, **{feature: on for feature, on in source.features.items() if feature in supported})


def read_donor(recipe: Recipe, donor: Source) -> CodeObject:
    code = read_code_object(donor)
    if not code.is_loadable or code.version not in EDITABLE_VERSIONS:
        raise RefusedError(
            f"the {recipe.source} image is not a linked HSA code object of version 3 to 6",
            "code-object-version",
        )
    if code.target != recipe.source:
        raise donor.error(0, f"the image is listed as {recipe.source}, but its ELF header says {code.target}")
    return code


def toolchain_versions(recipe: Recipe) -> dict[str, str]:
    """Of every tool that may take part."""
    if recipe.uses_ptxas:
        from fatpack.recompile.toolchain import ptxas

        return {"ptxas": " ".join(each.release for each in ptxas.installed())}
    if recipe.ir is Ir.PTX:
        from fatpack.recompile.toolchain import llvm

        return dict(distribution_versions((llvm.DISTRIBUTION if llvm.is_installed() else "llvmlite",)))
    names = ("llvmlite",) * bool(recipe.ir) + ("rocm-llvm-python",) * recipe.needs_llvm
    versions = dict(distribution_versions(names))
    if recipe.ir is Ir.SPIRV:
        from fatpack.recompile.toolchain import spirv

        versions |= spirv.versions()
    return versions


@cache
def distribution_versions(distributions: tuple[str, ...]) -> tuple[tuple[str, str], ...]:
    if not distributions:
        return ()
    from importlib import metadata

    found = ((name, next(iter(metadata.distributions(name=name)), None)) for name in distributions)
    return tuple((name, it.version) for name, it in found if it is not None)
