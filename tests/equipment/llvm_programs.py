"""Builds C++ programs on LLVM 22's static libraries, which hold tables that no tool prints."""

import hashlib
from functools import cache

from tests.equipment import judges
from tests.equipment.cache import cached_directory

# By file name, so that no further development package is needed.
COMPRESSION_LIBRARIES = ["-l:libz.so.1", "-l:libzstd.so.1"]


@cache
def build(main, *components):
    """The program whose source is `main`. A change to it, to a header beside it or to LLVM builds it anew."""
    headers = sorted(main.parent.glob("*.h"))
    versions = [judges.run("llvm-config-22", "--version"), *(path.read_text() for path in (main, *headers))]
    digest = hashlib.sha256(repr((components, versions)).encode()).hexdigest()[:12]

    def fill(directory):
        judges.require_llvm_libraries()
        flags = judges.run("llvm-config-22", "--cxxflags", "--ldflags").split()
        flags += ["-O1", "-DNDEBUG", "-Wall", "-Werror", "-no-pie", "-fuse-ld=lld", "-Wl,--gc-sections"]
        libraries = judges.run("llvm-config-22", "--link-static", "--libs", *components).split()
        judges.run("clang++-22", *flags, "-o", directory / "run", main, *libraries, *COMPRESSION_LIBRARIES)

    return cached_directory(f"{main.stem}-{digest}", fill) / "run"
