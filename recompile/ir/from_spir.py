"""Turn the spir64 IR that llvm-spirv makes of AMD's SPIR-V back into AMDGPU IR."""

from __future__ import annotations

import re

from fatpack.core.errors import RefusedError
from fatpack.core.target import Target
from fatpack.recompile.ir.retarget import isa_version
from fatpack.recompile.ir.spirv_builtins import with_builtins
from fatpack.recompile.toolchain.compiler import TRIPLE

# From SPIR's private, global, constant, local and generic.
_ADDRESS_SPACES = {
    None: " addrspace(5)",
    "1": " addrspace(1)",
    "2": " addrspace(4)",
    "3": " addrspace(3)",
    "4": "",
}
_SPACE = re.compile(r'"[^"]*"|(?<![\w.%@$-])(ptr\b(?!:))?(?: ?\baddrspace\((\d+)\))?')
_NARROW_POINTER = r"ptr(?: addrspace\(3\)|(?! addrspace))"  # 64 bits in SPIR, and 32 on the GPU.
_UNSOUND = {
    rf"(= load|store|= alloca)( atomic| volatile)* {_NARROW_POINTER}[ ,]"
    rf"|^%.* = type .*\b{_NARROW_POINTER}[ ,]"
    rf"|(ptrtoint \(?|inttoptr .* to ){_NARROW_POINTER}(?!\w)|\b{_NARROW_POINTER} null": (
        "it depends on the size or the value of a private or a shared pointer"
    ),
    r"^@llvm\.global_[cd]tors": "it has device constructors",
    r"^@\d+ = (?!.*unnamed_addr).*addrspace\(1\)": "a device variable has lost its name",
    r"^define .*\bspir_kernel .*[(,] ?ptr (?!addrspace)": "a kernel takes an argument in private memory",
}
_DROPPED = re.compile(
    r"^(.*@llvm\.lifetime\..*|@llvm\.(cmdline|embedded\.module|compiler\.used|used) = .*|target .*)\n", re.M
)
_VARIABLE = re.compile(
    r"^(@(?![\d.]|__const\.)\S+ = )(?!external )[\w ]*?addrspace\(1\) (?:global|constant) ", re.M
)
_DYNAMIC_LDS = re.compile(r"^(@\S+ = external [\w ]*?addrspace\(3\) global ).*?(, align \d+.*)?$", re.M)
_METADATA_OF_FUNCTION = re.compile(r" ![a-z][\w.]* !\d+(?=.*\{$)", re.M)
_LIBRARY_SETTINGS = {"finite_only_opt": 0, "unsafe_math_opt": 0, "daz_opt": 0, "correctly_rounded_sqrt32": 1}


def to_amdgpu(text: str, data_layout: str) -> str:
    text = _DROPPED.sub("", text)
    for pattern, reason in _UNSOUND.items():
        if re.search(pattern, text, re.MULTILINE):
            raise RefusedError(f"its SPIR-V does not convert soundly: {reason}", "spirv")
    # SPIR-V forgets that the host may find and write a variable, even a constant one.
    text = _VARIABLE.sub(r"\1protected addrspace(1) externally_initialized global ", text)
    text = _DYNAMIC_LDS.sub(r"\1[0 x i8], align 16", text)
    text = _SPACE.sub(_remapped, _METADATA_OF_FUNCTION.sub("", text)).replace(" spir_func ", " ")
    text = re.sub(r"^( +%\S+ = alloca .*, align \d+)", r"\1, addrspace(5)", text, flags=re.MULTILINE)
    text = re.sub(r"^define .*\{$", _function_head, text, flags=re.MULTILINE)
    return f'target datalayout = "{data_layout}"\ntarget triple = "{TRIPLE}"\n{with_builtins(text)}'


def calls_device_libraries(text: str) -> bool:
    return re.search(r"^declare .*@__(ocml|ockl)_", text, re.MULTILINE) is not None


def with_library_settings(text: str, target: Target, wave_size: int, code_object_version: int) -> str:
    """Give the device libraries' constants the values that hipcc gives them by default."""
    values = _LIBRARY_SETTINGS | {
        "wavefrontsize64": int(wave_size == 64),
        "wavefrontsize_log2": wave_size.bit_length() - 1,
    }
    values |= {"ISA_version": isa_version(target), "ABI_version": 100 * code_object_version}

    def defined(match: re.Match[str]) -> str:
        name, kind = match.groups()
        return (
            f"@__oclc_{name} = internal addrspace(4) constant {kind} {values[name]}"
            if name in values
            else match[0]
        )

    return re.sub(r"^@__oclc_(\w+) = external .*constant (i\d+).*$", defined, text, flags=re.MULTILINE)


def _remapped(match: re.Match[str]) -> str:
    pointer, space = match.groups()
    if pointer is None and space is None:
        return match[0]
    if space not in _ADDRESS_SPACES:
        raise RefusedError(f"its SPIR-V does not convert soundly: it uses address space {space}", "spirv")
    return (pointer or "") + _ADDRESS_SPACES[space]


def _function_head(match: re.Match[str]) -> str:
    """SPIR-V does not say which functions may reach a barrier, so the optimiser must assume that all do."""
    head = match[0]
    if " spir_kernel " in head:
        head = re.sub(r"^define [\w ]*?spir_kernel ", "define protected amdgpu_kernel ", head).replace(
            " byval(", " byref("
        )
    return re.sub(r"( #\d+)?( comdat.*)? \{$", r" convergent\1\2 {", head)
