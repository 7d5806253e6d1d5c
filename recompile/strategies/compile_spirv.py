"""Compile AMD's flavour of SPIR-V ahead of time, for a runtime that cannot do so at load."""

from __future__ import annotations

from fatpack.core.errors import RefusedError
from fatpack.core.model import Problem
from fatpack.formats.device.code_object import read_code_object
from fatpack.formats.device.linker import link
from fatpack.formats.device.spirv import read_spirv
from fatpack.formats.source import Source
from fatpack.recompile.ir import from_spir
from fatpack.recompile.ir.codegen import check_identity, compiler_for, generate
from fatpack.recompile.ir.donors import native_wave_size
from fatpack.recompile.ir.retarget import with_code_object_version
from fatpack.recompile.recipe import SPIRV_CODE_OBJECT_VERSION, Product, Recipe
from fatpack.recompile.toolchain import compiler, spirv


def compile_spirv(recipe: Recipe, donor: Source) -> Product:
    module, target = read_spirv(donor), recipe.result
    if not module.is_for_amdgcn:
        raise RefusedError("its SPIR-V was not made for amdgcnspirv", "spirv")
    if module.has_specialisation_constants:
        raise RefusedError("its SPIR-V has constants that only the runtime knows how to set", "spirv")
    wave_size = native_wave_size(target.processor)
    text = compiler.bitcode_as_text(spirv.to_bitcode(donor.read(0, donor.size)))
    text = from_spir.to_amdgpu(text, compiler_for(target, wave_size).data_layout)
    kernels = compiler.kernel_names(text)
    if from_spir.calls_device_libraries(text):
        text = compiler.linked(text, spirv.device_libraries())
        text = from_spir.with_library_settings(text, target, wave_size, SPIRV_CODE_OBJECT_VERSION)
    text = with_code_object_version(text, SPIRV_CODE_OBJECT_VERSION)
    image = link(generate(recipe, text, wave_size, exported=()))
    check_identity(recipe, read_code_object(Source.of_bytes("the compiled image", image)))
    warning = Problem(
        "spirv-compiled",
        f"the {target} code was compiled from SPIR-V by an experimental route, and newer runtimes will now "
        "prefer it to compiling the SPIR-V themselves: compare its results before relying on it",
    )
    return Product(image, len(kernels), ("spirv-conversion", "portable-ir"), (warning,))
