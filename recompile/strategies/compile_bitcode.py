"""Compile a sibling's LLVM bitcode for the new GPU."""

from __future__ import annotations

from fatpack.formats.device.code_object import CodeObject, read_code_object
from fatpack.formats.device.linker import link
from fatpack.formats.patchwork import window
from fatpack.formats.source import Source
from fatpack.recompile.ir import interface, newer, retarget
from fatpack.recompile.ir.codegen import check_identity, generate
from fatpack.recompile.recipe import Product, Recipe, refusal
from fatpack.recompile.toolchain import compiler

_CHECKS = ("wave-size", "portable-ir")


def compile_embedded(recipe: Recipe, sibling: CodeObject) -> Product:
    assert sibling.bitcode is not None
    embedded = window(f"{sibling.source.name}: .llvmbc", sibling.bitcode)
    bitcode, wave_size = retarget.retarget_attributes(embedded, recipe.result)
    text = retarget.with_isa_version(newer.as_text(bitcode), recipe.result)
    text = retarget.with_code_object_version(text, sibling.version)
    image = link(generate(recipe, text, wave_size, interface.exported_symbols(sibling)))
    made = read_code_object(Source.of_bytes("the recompiled image", image))
    if faults := list(interface.differences(made, sibling)):
        raise refusal(recipe, faults)
    check_identity(recipe, made)
    return Product(image, len(made.kernels), (*_CHECKS, "same-kernels", "same-arguments", "same-variables"))


def retarget_bitcode(recipe: Recipe, donor: Source) -> Product:
    """The user's own linker compiles it. It is compiled here only to learn that it can be."""
    bitcode, wave_size = retarget.retarget_attributes(donor, recipe.result)
    text = newer.as_text(bitcode)
    generate(recipe, text, wave_size, None)
    return Product(bitcode, len(compiler.kernel_names(text)), _CHECKS)
