"""CUDA 12 and 13 as clang wants to find them, put together from NVIDIA's wheels by links."""

import hashlib

from tests.equipment import corpus, judges
from tests.equipment.cache import cached_directory

RELEASES = (12, 13)
_ASKED_FOR_BY_CLANG = ("curand_mtgp32_kernel.h", "texture_fetch_functions.h")


def _parts(release):
    """The runtime's folder, and the compiler's."""
    if release == 13:
        return judges.cuda_home(), judges.cuda_home()
    runtime = corpus.tree("nvidia-cuda-runtime-cu12") / "nvidia" / "cuda_runtime"
    return runtime, judges.cuda_home().with_name("cuda_nvcc")


def runtime_library(release):
    return _parts(release)[0] / "lib" / f"libcudart.so.{release}"


def root(release):
    runtime, compiler = _parts(release)

    def fill(directory):
        include = directory / "include"
        include.mkdir()
        folders = (runtime / "include", compiler / "include", judges.cuda_home() / "include" / "cccl")
        for header in (each for folder in folders for each in folder.iterdir()):
            if not (include / header.name).exists():
                (include / header.name).symlink_to(header)
        for name in _ASKED_FOR_BY_CLANG:
            if not (include / name).exists():
                (include / name).touch()
        for name in ("bin", "nvvm"):
            (directory / name).symlink_to(compiler / name)

    digest = hashlib.sha256(repr((runtime, compiler)).encode()).hexdigest()[:12]
    return cached_directory(f"cuda-{release}-toolkit-{digest}", fill)


def empty_library(stem, major, functions):
    """For the linker, in place of a library of NVIDIA's that is large or comes only with its GPUs."""
    name, text = f"lib{stem}.so.{major}", "".join(f"void {each}(void) {{}}\n" for each in sorted(functions))
    versions = [] if stem == "cuda" else ["-Wl,--default-symver"]

    def fill(directory):
        judges.run(
            "gcc", "-shared", f"-Wl,-soname,{name}", *versions, "-o", directory / name, "-xc", "-", input=text
        )

    return (
        cached_directory(f"empty-{stem}-{major}-{hashlib.sha256(text.encode()).hexdigest()[:12]}", fill)
        / name
    )
