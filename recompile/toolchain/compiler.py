"""LLVM's optimiser and AMDGPU back end, from llvmlite. They may abort, so use a child process."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from functools import cache
from typing import Any

from fatpack.core.errors import RefusedError
from fatpack.recompile.toolchain import structurizing

TRIPLE = "amdgcn-amd-amdhsa"
_KERNEL = re.compile(r'^define [^@\n]*\bamdgpu_kernel [^@\n]*@"?([^"(]+)', re.MULTILINE)
_TIDYING = ("sroa", "simplify_cfg", "instruction_combine", "simplify_cfg")


@cache
def _llvm() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm


def bitcode_as_text(bitcode: bytes) -> str:
    try:
        return str(_llvm().parse_bitcode(bitcode))
    except (RuntimeError, UnicodeDecodeError) as error:
        release = _llvm().llvm_version_info[0]
        raise RefusedError(
            f"LLVM {release} cannot read its bitcode: {_first_line(error)}", "bitcode"
        ) from None


def linked(text: str, libraries: Iterable[bytes]) -> str:
    """With the definitions of bitcode libraries, which the optimiser drops where they are unused."""
    module = _parse(text)
    for library in libraries:
        module.link_in(_parse(bitcode_as_text(library)))
    return str(module)


def kernel_names(text: str) -> list[str]:
    return _KERNEL.findall(text)


class Compiler:
    def __init__(self, processor: str, features: str, level: int = 3) -> None:
        target = _llvm().Target.from_triple(TRIPLE)
        self._machine = target.create_target_machine(
            processor, features, opt=level, reloc="pic", codemodel="small"
        )

    @property
    def data_layout(self) -> str:
        return str(self._machine.target_data)

    def optimised(self, text: str, exported: Collection[str] | None) -> str:
        """Functions other than kernels and `exported` become private. None keeps all, for a later link."""
        llvm, module = _llvm(), _parse(text)
        if module.triple.split("-")[:3] != TRIPLE.split("-"):
            raise RefusedError(f"its IR is for {module.triple!a}, not {TRIPLE}", "bitcode")
        kept = {*kernel_names(text), *(exported or ())}
        for function in () if exported is None else module.functions:
            if not function.is_declaration and function.name not in kept:
                function.linkage = "internal"
        builder = llvm.create_pass_builder(self._machine, llvm.create_pipeline_tuning_options(speed_level=3))
        builder.getModulePassManager().run(module, builder)
        return str(module)

    def tidy_and_emit(self, text: str) -> bytes:
        """For IR made from code that was optimised already: it needs little more than registers."""
        llvm, module = _llvm(), _parse(text)
        passes = llvm.create_new_module_pass_manager()
        for name in _TIDYING:
            getattr(passes, f"add_{name}_pass")()
        passes.run(module, llvm.create_pass_builder(self._machine, llvm.create_pipeline_tuning_options()))
        return self._emit(module)

    def emit(self, text: str) -> bytes:
        """A relocatable object. This LLVM has no assembler, so inline assembly must be empty."""
        return self._emit(_parse(text))

    def _emit(self, module: Any) -> bytes:
        return structurizing.generate(module, _parse, self._machine.emit_object, _set_option)


def _set_option(option: str) -> None:
    _llvm().set_option("fatpack", option)


def _parse(text: str) -> Any:
    try:
        module = _llvm().parse_assembly(text)
        module.verify()
    except RuntimeError as error:
        raise RefusedError(f"its IR is not valid: {_first_line(error)}", "bitcode") from None
    return module


def _first_line(error: Exception) -> str:
    lines = [line for line in str(error).splitlines() if not line.endswith("parsing error")]
    return " ".join(lines[:2])[:300]
