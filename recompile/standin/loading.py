"""How a stand-in finds HIP and hipBLAS.

A process can have only one HIP, so one that is loaded already is used, whatever its name. Threads may race
here, since the loader gives them all the same answers.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from llvmlite import ir

from fatpack.recompile.standin.builder import CHAR, INT, NULL, PTR, SIZE, VOID, Body, Value, hip_number
from fatpack.recompile.standin.table import Field

NO_HIP = "AMD's HIP runtime 6 or 7 was not found"
_HIPBLAS_OF_HIP = {7: 3, 6: 2}  # By their major versions, the preferred one first.
_FOLDERS = ("", "/opt/rocm/lib/")  # The loader's own search comes first.
_SINCE_HIP_6 = "hipGetDevicePropertiesR0600"
_MAJOR_IN_VERSION = 10_000_000
_RTLD_LAZY, _RTLD_DI_ORIGIN, _PATH_MAX, _NAME_MAX = 1, 6, 4096, 256
_OBJECT_NAME = Field(8, 8)  # Of a dl_phdr_info.
_ABSENT = 1  # In place of a handle.


def address_of(f: Body, names: Sequence[str]) -> Value:
    """Of the first of these functions that exists, or of one that fails as HIP's would."""
    slot = f.unit.variable(f"address of {names[0]}")
    with f.if_then(f.is_unset(f.read(slot, PTR)), likely=False):
        find = _find_in_hipblas if names[0].startswith("hipblas") else _find_in_hip
        f.write(slot, f.shared(find, PTR, names[0], names[-1]))
    return f.read(slot, PTR)


def has_hip(f: Body) -> Value:
    return f.is_set(_handle(f, _open_hip))


def has_hipblas(f: Body) -> Value:
    return f.is_set(_handle(f, _open_hipblas))


def _find_in_hip(f: Body, name: Value, other: Value) -> Value:
    f.give_if(f.not_(has_hip(f)), _failing(f, "cudaErrorInsufficientDriver"))
    return _find(f, _handle(f, _open_hip), name, other, "cudaErrorNotSupported")


def _find_in_hipblas(f: Body, name: Value, other: Value) -> Value:
    f.give_if(f.not_(has_hipblas(f)), _failing(f, "CUBLAS_STATUS_NOT_INITIALIZED"))
    return _find(f, _handle(f, _open_hipblas), name, other, "CUBLAS_STATUS_NOT_SUPPORTED")


def _find(f: Body, library: Value, name: Value, other: Value, error: str) -> Value:
    for each in (name, other):
        found = f.c("dlsym", PTR, library, each)
        f.give_if(f.is_set(found), found)
    f.say("the installed ROCm has no %s, which this program needs; a newer ROCm may have it", other)
    return _failing(f, error)


def _failing(f: Body, error: str) -> Value:
    return f.pointer_to(f.unit.define(error, ir.FunctionType(INT, []), lambda _: hip_number(error)))


def _handle(f: Body, open_library: Callable[[Body], Value]) -> Value:
    """Null if the library is absent, which is found out and said only once."""
    slot, absent = f.unit.variable(f"result of {open_library.__name__}"), f.value(_ABSENT, PTR)
    with f.if_then(f.is_unset(f.read(slot, PTR)), likely=False):
        opened = f.shared(open_library, PTR)
        f.write(slot, f.select(f.is_set(opened), opened, absent))
    handle = f.read(slot, PTR)
    return f.select(f.test(handle, "==", absent), NULL, handle)


def loaded_hip(f: Body) -> Value:
    return _loaded(f, "libamdhip64")


def _open_hip(f: Body) -> None:
    loaded = loaded_hip(f)
    with f.if_then(f.is_set(loaded)):
        f.give_if(f.is_set(f.c("dlsym", PTR, loaded, _SINCE_HIP_6)), loaded)
        f.say("this process has loaded a HIP older than 6, and code that was ported from CUDA needs 6 or 7")
        f.give(NULL)
    paths = [f"{folder}libamdhip64.so.{major}" for folder in _FOLDERS for major in _HIPBLAS_OF_HIP]
    _give_first(f, paths, f"{NO_HIP}, and code that was ported from CUDA needs it")


def _open_hipblas(f: Body) -> None:
    """It must be the one that was built for the HIP at hand."""
    loaded = _loaded(f, "libhipblas")
    f.give_if(f.is_set(loaded), loaded)
    f.give_if(f.not_(has_hip(f)), NULL)
    version, folder, beside = f.local(4), f.local(_PATH_MAX), f.local(_PATH_MAX + _NAME_MAX)
    ask = address_of(f, ["hipRuntimeGetVersion"])
    call(f, ask, INT, [version])
    f.c("dlinfo", INT, _handle(f, _open_hip), _RTLD_DI_ORIGIN, folder)
    for hip, major in _HIPBLAS_OF_HIP.items():
        with f.if_then(f.test(f.udiv(f.read(version, INT), INT(_MAJOR_IN_VERSION)), "==", hip)):
            name = f"libhipblas.so.{major}"
            f.c("sprintf", INT, beside, f"%s/{name}", folder, fixed=2)
            paths = [beside, *(each + name for each in _FOLDERS)]
            _give_first(
                f, paths, f"hipBLAS for HIP {hip} was not found, and this program's cuBLAS calls need it"
            )
            f.give(NULL)
    f.say("this HIP is neither 6 nor 7, so it is not known which hipBLAS can serve for cuBLAS")


def _give_first(f: Body, paths: Sequence[Value], complaint: str) -> None:
    """The loader's reasons are passed on, as a library may be there and lack something of its own."""
    reasons = []
    for path in paths:
        opened = f.c("dlopen", PTR, path, _RTLD_LAZY)
        f.give_if(f.is_set(opened), opened)
        reasons.append(f.c("strdup", PTR, f.c("dlerror", PTR)))
    advice = "Install it with ROCm, or add its folder to LD_LIBRARY_PATH. These were tried:"
    f.say(f"{complaint}.\n{advice}" + "\n  %s" * len(paths), *reasons)
    for each in reasons:
        f.c("free", VOID, each)


def _loaded(f: Body, stem: str) -> Value:
    """A handle of the library, if the process has it. In a wheel, a digest may follow the stem."""
    path = f.local(8)
    visit = f.unit.define(f"notice_{stem}", ir.FunctionType(INT, [PTR, SIZE, PTR]), partial(_notice, stem))
    f.c("dl_iterate_phdr", INT, f.pointer_to(visit), path)
    with f.if_then(f.is_set(f.read(path, PTR))):
        f.write(path, f.c("dlopen", PTR, f.read(path, PTR), _RTLD_LAZY))
    return f.read(path, PTR)


def _notice(stem: str, f: Body, description: Value, _: Value, found: Value) -> int:
    path = f.get(description, _OBJECT_NAME, PTR)
    name = f.c("basename", PTR, path)
    f.give_if(f.is_set(f.c("strncmp", INT, name, stem, SIZE(len(stem)))), 0)
    follows = f.read(f.at(name, len(stem)), CHAR)
    f.give_if(f.and_(f.test(follows, "!=", ord(".")), f.test(follows, "!=", ord("-"))), 0)
    f.write(found, path)
    return 1


def call(f: Body, address: Value, gives: Value, arguments: Sequence[Value]) -> Value:
    kind = ir.FunctionType(gives, [each.type for each in arguments])
    return f.call(f.inttoptr(f.ptrtoint(address, SIZE), kind.as_pointer()), arguments)
