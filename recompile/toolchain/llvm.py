"""AMD's LLVM, from the rocm-llvm-python wheel, as a disassembler and an assembler.

It also compiles IR: with inline assembly, unlike llvmlite, and faster, since llvmlite has assertions on.

The library is called through ctypes: the wheel's own bindings take longer to import than LLVM does.
"""

from __future__ import annotations

import ctypes
import importlib.util
import re
import sys
from collections.abc import Callable, Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from functools import cache, partial
from pathlib import Path
from typing import Any

from fatpack.core.errors import LinuxOnlyError, RefusedError, ToolError
from fatpack.core.gpus import llvm_name
from fatpack.formats.device.code_object import read_code_object
from fatpack.formats.source import Source
from fatpack.recompile.toolchain import structurizing

DISTRIBUTION = "rocm-llvm-python"
_TRIPLE = b"amdgcn-amd-amdhsa"
_LONGEST_TEXT, _ADDRESS, _MOST_BYTES = c_size_t(512), c_uint64(0), c_uint64(32)
_LENGTHS = {length: c_uint64(length) for length in range(_MOST_BYTES.value)}
_OBJECT_FILE = 1
_POSITION_INDEPENDENT, _RETURN_STATUS = 2, 2
_SEVERITY_ERROR = 0
_DIAGNOSTIC = re.compile(r"<inline asm>:(\d+):\d+: (?:error: )?(.*)")
_DiagnosticHandler = ctypes.CFUNCTYPE(None, c_void_p, c_void_p)
_SIGNATURES: dict[str, tuple[Any, ...]] = {  # The result, then the arguments.
    "LLVMCreateDisasmCPUFeatures": (c_void_p, *[c_char_p] * 3, c_void_p, c_int, c_void_p, c_void_p),
    "LLVMGetTargetFromName": (c_void_p, c_char_p),
    "LLVMCreateTargetMachine": (c_void_p, c_void_p, *[c_char_p] * 3, *[c_int] * 3),
    "LLVMContextCreate": (c_void_p,),
    "LLVMContextDispose": (None, c_void_p),
    "LLVMContextSetDiagnosticHandler": (None, c_void_p, _DiagnosticHandler, c_void_p),
    "LLVMGetDiagInfoSeverity": (c_int, c_void_p),
    "LLVMGetDiagInfoDescription": (c_void_p, c_void_p),
    "LLVMDisposeMessage": (None, c_void_p),
    "LLVMModuleCreateWithNameInContext": (c_void_p, c_char_p, c_void_p),
    "LLVMCreateMemoryBufferWithMemoryRangeCopy": (c_void_p, c_char_p, c_size_t, c_char_p),
    "LLVMParseIRInContext": (c_int, c_void_p, c_void_p, *[POINTER(c_void_p)] * 2),
    "LLVMVerifyModule": (c_int, c_void_p, c_int, POINTER(c_void_p)),
    "LLVMCreatePassBuilderOptions": (c_void_p,),
    "LLVMRunPasses": (c_void_p, c_void_p, c_char_p, c_void_p, c_void_p),
    "LLVMParseCommandLineOptions": (None, c_int, POINTER(c_char_p), c_char_p),
    "LLVMSetTarget": (None, c_void_p, c_char_p),
    "LLVMSetModuleInlineAsm2": (None, c_void_p, c_char_p, c_size_t),
    "LLVMTargetMachineEmitToMemoryBuffer": (c_int, c_void_p, c_void_p, c_int, *[POINTER(c_void_p)] * 2),
    "LLVMGetBufferStart": (c_void_p, c_void_p),
    "LLVMGetBufferSize": (c_size_t, c_void_p),
    "LLVMDisposeMemoryBuffer": (None, c_void_p),
}


@cache
def _library_path() -> Path | None:
    package = importlib.util.find_spec("rocm")
    folders = package.submodule_search_locations or [] if package else []
    paths = (Path(folder, "llvm", "librocmllvm.so") for folder in folders)
    return next((path for path in paths if path.exists()), None)


def is_installed() -> bool:
    return _library_path() is not None


def check_installed(what: str) -> None:
    if is_installed():
        return
    problem = f"{what} needs AMD's disassembler ({DISTRIBUTION}), which exists only for Linux on x86-64"
    if sys.platform == "linux":
        raise ToolError(f"{problem}; run fatpack there, or reinstall it", "missing-tool")
    raise LinuxOnlyError(problem)


@cache
def _library() -> ctypes.CDLL:
    check_installed("making code for this GPU")
    try:
        library = ctypes.CDLL(str(_library_path()))
    except OSError as error:
        raise ToolError(f"cannot load the LLVM of {DISTRIBUTION}: {error}", "missing-tool") from None
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    for part in ("TargetInfo", "Target", "TargetMC", "AsmParser", "AsmPrinter", "Disassembler"):
        getattr(library, f"LLVMInitializeAMDGPU{part}")()
    return library


class Disassembler:
    def __init__(self, processor: str, features: str) -> None:
        names = llvm_name(processor).encode(), features.encode()
        self._handle = c_void_p(_library().LLVMCreateDisasmCPUFeatures(_TRIPLE, *names, None, 0, None, None))
        if not self._handle:
            raise ToolError(f"LLVM has no disassembler for {processor}")
        # Converting arguments and releasing the interpreter's lock would take a third of each call.
        self._disassemble = ctypes.PyDLL(str(_library_path())).LLVMDisasmInstruction
        self._text = ctypes.create_string_buffer(_LONGEST_TEXT.value)

    def first_instruction(self, code: bytes) -> tuple[str, int]:
        """Its text and size. The size is 0 if `code` does not start with an instruction."""
        length = _LENGTHS.get(len(code), _MOST_BYTES)
        size = self._disassemble(self._handle, code, length, _ADDRESS, self._text, _LONGEST_TEXT)
        return (self._text.value.decode().strip(), size) if size else ("", 0)


class Assembler:
    def __init__(self, processor: str, features: str) -> None:
        self._machine = _target_machine(processor, features)

    def assemble(self, lines: Sequence[str]) -> tuple[bytes, dict[str, str]]:
        """The code of the lines that assemble, in order, and LLVM's complaint about each other line."""
        code, errors = self._run(lines)
        rejected = {lines[int(match[1]) - 1]: match[2] for match in map(_DIAGNOSTIC.search, errors) if match}
        if rejected:
            code, errors = self._run([line for line in lines if line not in rejected])
        if errors:
            raise ToolError(f"LLVM's assembler failed: {errors[0]}")
        return code, rejected

    def _run(self, lines: Sequence[str]) -> tuple[bytes, list[str]]:
        def make_module(context: int) -> int:
            # The C API reaches the assembler only through a module's inline assembly.
            library, text = _library(), "\n".join(lines).encode() + b"\n"
            module: int = library.LLVMModuleCreateWithNameInContext(b"fatpack", context)
            library.LLVMSetTarget(module, _TRIPLE)
            library.LLVMSetModuleInlineAsm2(module, text, len(text))
            return module

        image, errors = _emit(self._machine, make_module)
        if errors:
            return b"", errors
        result = read_code_object(Source.of_bytes("the assembler's output", image))
        return b"".join(result.content(section).read() for section in result.code_sections), []


def compile_ir(
    text: str, processor: str, features: str, level: int = 3, passes: str = ""
) -> tuple[bytes, list[str]]:
    """A relocatable object, or LLVM's complaints. `passes` run first."""
    machine = _target_machine(processor, features, level, _POSITION_INDEPENDENT)

    def tidied(context: int) -> int:
        library, module = _library(), _parse(text.encode(), context)
        options = library.LLVMCreatePassBuilderOptions()
        if passes and library.LLVMRunPasses(module, passes.encode(), machine, options):
            raise ToolError(f"{DISTRIBUTION} cannot run the passes {passes}")
        return module

    def emit(make_module: Callable[[int], int]) -> bytes:
        image, complaints = _emit(machine, make_module)
        errors.extend(complaints)
        return image

    errors: list[str] = []
    first: Callable[[int], int] = tidied
    image = structurizing.generate(first, lambda it: partial(_parse, it.encode()), emit, _set_option)
    return image, [" ".join(error.split("\n")[:2]) for error in errors]


def _parse(text: bytes, context: int) -> int:
    library, module, message = _library(), c_void_p(), c_void_p()
    buffer = library.LLVMCreateMemoryBufferWithMemoryRangeCopy(text, len(text), b"module")
    is_unread = library.LLVMParseIRInContext(context, buffer, byref(module), byref(message))
    if is_unread or library.LLVMVerifyModule(module, _RETURN_STATUS, byref(message)):
        complaint = _take_message(message.value or 0).partition("\n")[0]
        raise RefusedError(f"{DISTRIBUTION} cannot read its IR: {complaint}", "bitcode")
    return module.value or 0


def _set_option(option: str) -> None:
    _library().LLVMParseCommandLineOptions(2, (c_char_p * 2)(b"fatpack", option.encode()), None)


def _target_machine(processor: str, features: str, level: int = 0, relocation: int = 0) -> int:
    _settle_default_wait()
    return _new_machine(processor, features, level, relocation)


@cache
def _settle_default_wait() -> None:
    """LLVM keeps, for the whole process, the counters that the first processor to write this wait has."""
    text = b'target triple = "amdgcn-amd-amdhsa" module asm "s_waitcnt_depctr depctr_vm_vsrc(0)"'
    _emit(_new_machine("gfx1100", "", 0, 0), partial(_parse, text))


def _new_machine(processor: str, features: str, level: int, relocation: int) -> int:
    library = _library()
    target = library.LLVMGetTargetFromName(b"amdgcn")
    settings = (llvm_name(processor).encode(), features.encode(), level, relocation, 0)
    return int(library.LLVMCreateTargetMachine(target, _TRIPLE, *settings))


def _emit(machine: int, make_module: Callable[[int], int]) -> tuple[bytes, list[str]]:
    library = _library()
    errors: list[str] = []

    def collect(diagnostic: int, _: int) -> None:
        if library.LLVMGetDiagInfoSeverity(diagnostic) == _SEVERITY_ERROR:
            errors.append(_take_message(library.LLVMGetDiagInfoDescription(diagnostic)))

    handler, message, output = _DiagnosticHandler(collect), c_void_p(), c_void_p()
    context = library.LLVMContextCreate()
    try:
        library.LLVMContextSetDiagnosticHandler(context, handler, None)
        emit = library.LLVMTargetMachineEmitToMemoryBuffer
        if emit(machine, make_module(context), _OBJECT_FILE, byref(message), byref(output)):
            return b"", [_take_message(message.value or 0)]
        image = ctypes.string_at(library.LLVMGetBufferStart(output), library.LLVMGetBufferSize(output))
        library.LLVMDisposeMemoryBuffer(output)
    finally:
        library.LLVMContextDispose(context)
    return image, errors


def _take_message(pointer: int) -> str:
    message = ctypes.string_at(pointer).decode(errors="replace")
    _library().LLVMDisposeMessage(pointer)
    return message
