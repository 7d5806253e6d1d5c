"""Loads a DLL under Wine, with a stand-in for the HIP runtime."""

import os
import shutil
import struct
from pathlib import Path

import lief

from tests.equipment import judges
from tests.equipment.cache import cached_directory

HERE = Path(__file__).parent
_KERNEL32 = "CreateFileA WriteFile CloseHandle LoadLibraryA GetLastError ExitProcess"


def wine(*arguments, **options):
    def environment(prefix):
        quiet = {"WINEDEBUG": "-all", "WINEDLLOVERRIDES": "mscoree,mshtml=", "DISPLAY": ""}
        return os.environ | quiet | {"WINEPREFIX": str(prefix)}

    prefix = cached_directory(
        "wine", lambda it: judges.run("wine", "wineboot", "--init", env=environment(it))
    )
    return judges.run("wine", *arguments, env=environment(prefix), **options)


def link(folder, source, *options):
    (folder / "kernel32.def").write_text(f"LIBRARY kernel32.dll\nEXPORTS\n{_KERNEL32.replace(' ', chr(10))}")
    judges.run("llvm-dlltool-22", "-m", "i386:x86-64", "-d", "kernel32.def", "-l", "kernel32.lib", cwd=folder)
    judges.run(
        "clang-22", "--target=x86_64-pc-windows-msvc", "-O1", "-c", source, "-o", "unit.obj", cwd=folder
    )
    judges.run("lld-link-22", "/nodefaultlib", *options, "unit.obj", "kernel32.lib", cwd=folder)


def registered_bundles(library, folder):
    """What the DLL hands to its runtime as it loads."""
    folder.mkdir()
    shutil.copy(library, folder / "library.dll")
    binary = lief.parse(library)
    (hip,) = (each for each in binary.imports if each.name.startswith("amdhip64"))
    aliases = (
        f"/export:{entry.name}=nothing" for entry in hip.entries if entry.name != "__hipRegisterFatBinary"
    )
    link(folder, HERE / "runtime.c", "/dll", "/noentry", *aliases, f"/out:{hip.name}")
    link(folder, HERE / "loader.c", "/entry:start", "/subsystem:console", "/out:loader.exe")
    wine("loader.exe", cwd=folder)
    with open(folder / "bundles", "rb") as stream:
        return [stream.read(*struct.unpack("<Q", size)) for size in iter(lambda: stream.read(8), b"")]
