"""Loads a DLL under Wine, with a stand-in for the HIP runtime."""

import os
import shutil
import struct
import subprocess
from pathlib import Path

import lief

from tests.equipment import bundles, judges
from tests.equipment.cache import cached_directory

HERE = Path(__file__).parent
_KERNEL32 = "CreateFileA WriteFile CloseHandle LoadLibraryA GetLastError ExitProcess"


def environment(**variables):
    def of(prefix):
        overrides = "mscoree,mshtml=;winedbg.exe="
        return os.environ | {
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": overrides,
            "DISPLAY": "",
            "WINEPREFIX": str(prefix),
        }

    return (
        of(cached_directory("wine", lambda it: judges.run("wine", "wineboot", "--init", env=of(it))))
        | variables
    )


def wine(*arguments, exit_code=0, variables=None, **options):
    """Its standard output. With `exit_code` None, it must fail in any way."""
    command = [judges.tool("wine"), *map(str, arguments)]
    result = subprocess.run(
        command, env=environment(**variables or {}), capture_output=True, text=True, **options
    )
    assert result.returncode if exit_code is None else result.returncode == exit_code, result.stderr[-4000:]
    return result.stdout


def directory_offset(content, number):
    return struct.unpack_from("<I", content, 0x3C)[0] + 24 + 112 + 8 * number


def link(folder, source, *options):
    import_library(folder, "kernel32", _KERNEL32)
    judges.run(
        "clang-22",
        "--target=x86_64-pc-windows-msvc",
        "-O1",
        "-I.",
        "-c",
        source,
        "-o",
        "unit.obj",
        cwd=folder,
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


def small_dll(folder, text="", extra=""):
    """With the string `text` in its data, and the assembly `extra`."""
    (folder / "bundle").write_bytes(bundles.small_bundle("gfx906", "gfx1030"))
    (folder / "settings.h").write_text(f'#define TEXT "{text}"\n#define EXTRA "{extra}"\n')
    import_library(folder, "amdhip64_6", "__hipRegisterFatBinary hipGetDevicePropertiesR0600")
    link(folder, HERE / "small.c", "/dll", "/entry:start", "/debug", "/out:small.dll", "amdhip64_6.lib")
    return folder / "small.dll"


def assert_sound(path, original):
    new, old = lief.parse(path), lief.parse(original)
    has_view = new.get_section(".fatpack") is not None
    assert new.optional_header.checksum == new.compute_checksum()
    assert lief.PE.check_layout(new)[0], lief.PE.check_layout(new)[1]
    assert [section.name for section in new.sections].count(".hip_fat") == 1

    def kept(binary):
        changed = (".hip", ".vacated", ".rdata", ".fatpack", *[".text", ".pdata", ".oldpdat"] * has_view)
        sections = [it for it in binary.sections if not it.name.startswith(changed)]
        relocations = [entry.address for block in binary.relocations for entry in block.entries]
        records = [
            (entry.filename, entry.guid) for entry in binary.debug if isinstance(entry, lief.PE.CodeViewPDB)
        ]
        return (
            [(it.name, it.virtual_address, bytes(it.content).rstrip(b"\0")) for it in sections],
            relocations,
            records,
        )

    assert kept(new) == kept(old)


def import_library(folder, name, functions):
    (folder / f"{name}.def").write_text("\n".join([f"LIBRARY {name}.dll", "EXPORTS", *functions.split()]))
    judges.run("llvm-dlltool-22", "-m", "i386:x86-64", "-d", f"{name}.def", "-l", f"{name}.lib", cwd=folder)
