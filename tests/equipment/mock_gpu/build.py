"""Builds the mock driver and C programs for it, once for each version of their sources."""

import hashlib
from pathlib import Path

from elftools.elf.elffile import ELFFile

from tests.equipment import judges
from tests.equipment.cache import cached_directory

HERE = Path(__file__).parent
ROCM_PREFIXES = ("libamdhip64.", "libhip", "libroc", "libMIOpen")


def hip_library():
    return judges.hip_runtime() / "lib" / "libamdhip64.so.6"


def hip_link_options():
    return [hip_library(), f"-Wl,-rpath,{hip_library().parent}"]


def driver():
    include = judges.hip_runtime() / "include"
    options = ["-shared", "-fPIC", "-fvisibility=hidden", "-pthread", "-ldl"]
    options += ["-idirafter", include, "-idirafter", include / "libdrm"]
    return _compile("mock-driver", sorted((HERE / "driver").glob("*.[ch]")), options)


def program(source):
    """The C program `source`, linked against the HIP runtime."""
    return _compile(source.stem, [source], hip_link_options())


def dependencies(library):
    """An environment where `library` loads: any HIP is the one at hand; other ROCm libraries are empty."""
    with open(library, "rb") as stream:
        (dynamic,) = ELFFile(stream).iter_segments("PT_DYNAMIC")
        names = sorted(
            tag.needed for tag in dynamic.iter_tags("DT_NEEDED") if tag.needed.startswith(ROCM_PREFIXES)
        )

    def fill(directory):
        for name in names:
            if name.startswith("libamdhip64."):
                (directory / name).symlink_to(hip_library())
            else:
                judges.run("gcc", "-shared", "-o", directory / name, "-xc", "-", input="")

    return {"LD_LIBRARY_PATH": cached_directory(f"stand-ins-{_digest(hip_library(), names)}", fill)}


def _digest(*values):
    return hashlib.sha256(repr(values).encode()).hexdigest()[:12]


def _compile(name, sources, options):
    digest = _digest(options, [path.read_bytes() for path in sources])

    def fill(directory):
        # <linux/kfd_ioctl.h> wants libdrm's headers under this name.
        (directory / "drm").symlink_to(judges.hip_runtime() / "include" / "libdrm")
        units = [path for path in sources if path.suffix == ".c"]
        flags = ["-O1", "-Wall", "-Werror", "-U_FORTIFY_SOURCE", f"-I{directory}"]
        judges.run("gcc", *flags, "-o", directory / name, *units, *options)

    return cached_directory(f"{name}-{digest}", fill) / name
