"""The libraries of `tests.equipment.views` as DLLs, and the same stand-in for HIP, under Wine.

The stand-in takes the address that the DLLs prefer, so each of them is relocated.
"""

import hashlib
import shutil
from pathlib import Path

import lief

from tests.equipment import bundles, judges, views, windows
from tests.equipment.cache import cached_directory

RUNTIME = "amdhip64_7.dll"
DIRECT = "-DHIP_API=__declspec(dllimport)"  # Without it, calls go through the linker's stubs.
_MSVCRT = """printf puts _snprintf strncmp memcmp strcpy getenv _putenv memcpy memset exit setvbuf __iob_func
putchar __getmainargs __CxxFrameHandler3 _CxxThrowException"""


def _cached(name, inputs, make):
    folders = (views.HERE, windows.HERE, windows.HERE / "libc")
    sources = [it.read_bytes() for folder in folders for it in sorted(folder.iterdir()) if it.is_file()]
    digest = hashlib.sha256(repr((inputs, sources)).encode()).hexdigest()[:12]
    return cached_directory(f"dll-{digest}", make) / name


def _compile(folder, source, *options):
    includes = [f"-I{it}" for it in (windows.HERE / "libc", views.HERE)]
    target = "--target=x86_64-pc-windows-msvc"
    judges.run(
        "clang-22", target, "-O2", *includes, *options, "-c", source, "-o", f"{source.stem}.obj", cwd=folder
    )
    return folder / f"{source.stem}.obj"


def _link(folder, tools, name, *arguments):
    is_program = name.endswith(".exe")
    kind = (
        ["/subsystem:console", tools / "program/startup.obj"]
        if is_program
        else ["/dll", tools / "startup.obj"]
    )
    libraries = [tools / "kernel32.lib", tools / "msvcrt.lib"]
    judges.run(
        "lld-link-22",
        "/nodefaultlib",
        "/entry:start",
        f"/out:{name}",
        *kind,
        *arguments,
        *libraries,
        cwd=folder,
    )


def _tools(idle=()):
    """A folder with the stand-in, its client, and what a DLL is linked with. `idle` functions do nothing."""

    def make(folder):
        windows.import_library(folder, "kernel32", "LoadLibraryA GetProcAddress")
        windows.import_library(folder, "msvcrt", _MSVCRT)
        (folder / "program").mkdir()
        _compile(folder, windows.HERE / "startup.c")
        _compile(folder / "program", windows.HERE / "startup.c", "-DPROGRAM")
        exported = "-DHIP_API=__declspec(dllexport)"
        units = [
            _compile(folder, it, exported) for it in (views.HERE / "runtime.c", windows.HERE / "one_gpu.c")
        ]
        _link(folder, folder, RUNTIME, *units, *(f"/export:{name}=nothing" for name in idle))
        _link(
            folder, folder, "client.exe", _compile(folder, windows.HERE / "client.c"), _import_library(folder)
        )

    return _cached(RUNTIME, idle, make).parent


def _import_library(tools):
    return (tools / RUNTIME).with_suffix(".lib")


def build(destination, *options, source=views.HERE / "asker.cpp", bundle=None):
    """A DLL or a program, by its suffix. The options that start with a slash are the linker's."""
    bundle, tools, name = bundle or bundles.small_bundle("gfx1030"), _tools(), f"built{destination.suffix}"

    def make(folder):
        (folder / "bundle").write_bytes(bundle)
        kind = "-DPROGRAM" if name.endswith(".exe") else "/export:report"
        compiling, linking = ([it for it in (kind, *options) if it[0] == start] for start in "-/")
        unit = _compile(folder, source, '-DBUNDLE="bundle"', *compiling)
        _link(folder, tools, name, *linking, unit, _import_library(tools))

    return Path(shutil.copy(_cached(name, (options, source.name, bundle, name), make), destination))


def lacking(path):
    """The functions that a real DLL imports, and that the stand-in does not have."""
    binary, runtime = lief.parse(path), lief.parse(_tools() / RUNTIME)
    names = {it.name for it in binary.get_import(RUNTIME).entries}
    return tuple(sorted(names.difference(it.name for it in runtime.exported_functions)))


def outputs(*calls, idle=()):
    """The lines of each call, which is a GPU, a DLL and perhaps a function. All are made in one process."""
    words = [word for gpu, path, *function in calls for word in (gpu, f"Z:{path}", *(function or ["report"]))]
    text = windows.wine(_tools(idle) / "client.exe", *words)
    return [part.splitlines() for part in text.split("\n\n")[: len(calls)]]


def output_of_a_crash(gpu, path):
    return windows.wine(_tools() / "client.exe", gpu, f"Z:{path}", "report", exit_code=None).splitlines()


def program_output(gpu, path):
    return windows.wine(path, variables={"GPU": gpu, "WINEPATH": f"Z:{_tools()}"}).splitlines()
