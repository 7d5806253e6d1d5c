"""From IR that names its new target to a relocatable object."""

from __future__ import annotations

import re
from collections.abc import Collection

from fatpack.core.errors import RefusedError
from fatpack.core.gpus import processors
from fatpack.core.target import Target
from fatpack.formats.device.code_object import CodeObject, read_code_object
from fatpack.formats.source import Source
from fatpack.recompile.ir import portability
from fatpack.recompile.recipe import Recipe, refusal
from fatpack.recompile.toolchain import llvm
from fatpack.recompile.toolchain.compiler import Compiler

# Promises to the optimiser that are newer than AMD's LLVM.
_NEWER_HINTS = re.compile(r" nocreateundeforpoison\b|, target_mem\d: \w+| dead_on_return\b")


def compiler_for(target: Target, wave_size: int) -> Compiler:
    return Compiler(target.processor, _features(target, wave_size))


def generate(recipe: Recipe, text: str, wave_size: int, exported: Collection[str] | None) -> CodeObject:
    target = recipe.result
    compiler = compiler_for(target, wave_size)
    text, has_assembly = portability.without_comments(compiler.optimised(text, exported))
    donor = processors().get(recipe.source.processor)
    is_same_generation = donor is not None and donor.generation == processors()[target.processor].generation
    if not is_same_generation and (faults := list(portability.generation_faults(text))):
        raise refusal(recipe, faults)
    if has_assembly:
        image, errors = llvm.compile_ir(
            _NEWER_HINTS.sub("", text), target.processor, _features(target, wave_size)
        )
        if errors:
            raise RefusedError(
                f"cannot recompile {recipe.source} as {target}: {errors[0]}", "inline-assembly"
            )
    else:
        image = compiler.emit(text)
    return read_code_object(Source.of_bytes("the compiler's output", image))


def check_identity(recipe: Recipe, made: CodeObject) -> None:
    if made.target != recipe.result:
        raise RefusedError(f"LLVM made code for {made.target}, and not for {recipe.result}", "target-lacks")


def _features(target: Target, wave_size: int) -> str:
    return ",".join([f"+wavefrontsize{wave_size}", *target.llvm_features])
