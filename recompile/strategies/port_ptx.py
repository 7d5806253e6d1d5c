"""Compile NVIDIA's PTX for an AMD GPU."""

from __future__ import annotations

from fatpack.core.errors import InputError
from fatpack.core.gpus import processors
from fatpack.core.model import Waiver
from fatpack.formats.device.code_object import read_code_object
from fatpack.formats.device.linker import link
from fatpack.formats.source import Source
from fatpack.recompile.collector import collector_paused
from fatpack.recompile.cuda.options import safe_options
from fatpack.recompile.ir.codegen import check_identity, generate_directly
from fatpack.recompile.ir.donors import native_wave_size
from fatpack.recompile.ir.retarget import with_code_object_version
from fatpack.recompile.ptx.errors import MalformedError, UnsupportedError
from fatpack.recompile.ptx.frame import Setting
from fatpack.recompile.ptx.hollows import HOLLOW, hollow_kernels
from fatpack.recompile.ptx.module import Result, lower_module
from fatpack.recompile.ptx.multipliers import multiplier_of
from fatpack.recompile.ptx.parser import parse
from fatpack.recompile.ptx.tokens import Tokens
from fatpack.recompile.recipe import (
    PTX_CODE_OBJECT_VERSION,
    PTXAS_MEANINGS,
    Fault,
    Product,
    Recipe,
    Sample,
    TrappedKernel,
    refused,
    waivable_refusal,
)

LARGEST_MODULE = 256 << 20
_BYPASSING_L1 = {f"--{kind}-load-cache={mode}" for kind in ("def", "force") for mode in ("cg", "cv")}


def port_ptx(recipe: Recipe, donor: Source, sample: Sample = None) -> Product:
    """The donor is one module, or several that `ptx.joined` has put together to be linked."""
    if donor.size > LARGEST_MODULE:
        raise donor.error(
            LARGEST_MODULE, f"a PTX module may have {LARGEST_MODULE >> 20} MiB at most", "too-large"
        )
    tokens = Tokens.of_image(donor.read(0, donor.size))
    wave_size = native_wave_size(recipe.result.processor)
    lowered = _lower(recipe, donor.name, tokens, wave_size)
    faults = [
        Fault(name, "untranslatable", _on_its_line(tokens, it)) for name, it in lowered.failures.items()
    ]
    if faults and Waiver.PARTIAL not in recipe.waivers:
        raise waivable_refusal(recipe, faults, lowered.kernels)

    image = _generated(recipe, lowered.text, wave_size) if sample is None else b""
    trapped = tuple(TrappedKernel(fault.function, fault.reason) for fault in faults)
    return Product(
        image,
        lowered.kernels,
        ("known-instructions", PTXAS_MEANINGS),
        warnings=tuple(lowered.warnings),
        trapped=trapped,
        affected={warning.code: tuple(kernels) for warning, kernels in lowered.warnings.items()},
    )


def _generated(recipe: Recipe, text: str, wave_size: int) -> bytes:
    image = link(
        generate_directly(recipe, with_code_object_version(text, PTX_CODE_OBJECT_VERSION), wave_size)
    )
    check_identity(recipe, read_code_object(Source.of_bytes("the compiled image", image)))
    return image


def _lower(recipe: Recipe, name: str, tokens: Tokens, wave_size: int) -> Result:
    processor = processors()[recipe.result.processor]
    setting = Setting(
        wave_size,
        loads_bypass_l1=not _BYPASSING_L1.isdisjoint(safe_options(recipe.options)),
        multiplier=multiplier_of(processor),
    )
    has_aperture_registers = processor.generation not in ("gfx7", "gfx8")
    try:
        with collector_paused():
            program = parse(tokens)
            lowered = lower_module(program, setting, has_aperture_registers)
    except MalformedError as error:
        line, column = tokens.line(error.at or 0), tokens.place(error.at or 0)[1]
        raise InputError(f"{name}: {line}, column {column}: {error.reason}", "malformed-ptx") from None
    except UnsupportedError as error:
        raise refused(recipe, _on_its_line(tokens, error), "untranslatable") from None
    if hollow := hollow_kernels(program.functions):
        lowered.warnings[HOLLOW] = hollow
    return lowered


def _on_its_line(tokens: Tokens, error: UnsupportedError) -> str:
    return error.reason if error.at is None else f"{tokens.line(error.at)}: {error.reason}"
