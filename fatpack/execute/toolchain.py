"""Everything on a machine that decides the bytes of a rewritten package."""

from __future__ import annotations

import sys
import zlib

from fatpack.execute.cache import own_code_digest
from fatpack.recompile.build import distribution_versions

_DISTRIBUTIONS = ("llvmlite", "rocm-llvm-python", "lz4", "msgspec")
_PACKAGES = ("", "formats", "manifests", "recompile")
# Libraries with one name and version may still compress differently, as zlib and zlib-ng do.
_SAMPLE = b"".join(b"%d," % (number * number % 8191) for number in range(20_000))


def describe() -> dict[str, str]:
    import lzma

    from fatpack.formats.streams import zstd
    from fatpack.recompile.toolchain import ptxas, spirv

    return {
        "fatpack": own_code_digest(_PACKAGES)[:16],
        "python": ".".join(map(str, sys.version_info[:2])),
        **dict(distribution_versions(_DISTRIBUTIONS)),
        "ptxas": " ".join(each.release for each in ptxas.installed()),
        **spirv.versions(),
        "zstd": zstd().zstd_version,
        "zlib": f"{zlib.crc32(zlib.compress(_SAMPLE)):08x}",
        "xz": f"{zlib.crc32(lzma.compress(_SAMPLE)):08x}",
    }


def differences(ours: dict[str, str], theirs: dict[str, str]) -> list[str]:
    names = (name for name in {**ours, **theirs} if ours.get(name) != theirs.get(name))
    return [f"{name} {theirs.get(name) or 'missing'}, not {ours.get(name) or 'missing'}" for name in names]
