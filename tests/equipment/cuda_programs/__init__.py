"""Builds CUDA programs with clang, ports them with the `fatpack` command, and runs them on the mock GPU.

program = port(build(source, release=13, architecture=80), ["gfx1100"], directory)
assert run(program, "gfx1100").stdout == ...
"""

import hashlib
from pathlib import Path

from tests.equipment import command, cuda_builds, judges, llama, mock_gpu
from tests.equipment.cache import cached_directory
from tests.equipment.cuda_programs import toolkit
from tests.equipment.llama.programs import LIBRARIES
from tests.equipment.mock_gpu.emulation import emulate

HERE = Path(__file__).parent
WITHOUT_VIRTUAL_MEMORY = {"DEBUG_HIP_MEM_POOL_VMHEAP": 0}  # HIP 7's pools use it, and the mock has none.
GPUS = ("gfx1030", "gfx1100", "gfx1201")


def build(source, release=13, architecture=75, options=(), libraries=(), name=None):
    """A program with only PTX, or a library if `name` ends in .so. It is shared: copy it before changing it.

    `source` is a path, and the headers beside it count as part of it.
    """
    source, name = Path(source), name or Path(source).stem
    root = toolkit.root(release)
    clang = ["-xcuda", "-std=c++17", "-O1", "-fPIC", "-Wno-unknown-cuda-version", f"--cuda-path={root}"]
    clang += [f"--cuda-gpu-arch=sm_{architecture}", *options, source]
    linker = [*libraries, toolkit.runtime_library(release), "-pthread", *["-shared"] * name.endswith(".so")]
    linker.append("-static-libstdc++")  # The system's is too old for the pinned HIP.
    texts = [path.read_bytes() for path in (source, *sorted(source.parent.glob("*.h")))]

    def fill(directory):
        ptx, container, unit = (directory / f"unit.{suffix}" for suffix in ("ptx", "fatbin", "o"))
        judges.run("clang-22", *clang, "--cuda-device-only", "-S", "-o", ptx)
        container.write_bytes(cuda_builds.fatbinary([("ptx", f"sm_{architecture}", ptx.read_bytes())]))
        embedding = ["-Xclang", "-fcuda-include-gpubinary", "-Xclang", container]
        judges.run("clang-22", *clang, "--cuda-host-only", *embedding, "-c", "-o", unit)
        judges.run("g++", "-o", directory / name, unit, *linker)

    digest = hashlib.sha256(repr((clang[:-1], linker, texts, name)).encode()).hexdigest()[:12]
    return cached_directory(f"cuda-program-{digest}", fill) / name


def port(program, gpus, directory, *options):
    """The ported copy, in `directory`."""
    command.fatpack("port", program, *gpus, "-o", directory, *options)
    return Path(directory, Path(program).name)


def with_hipblas(hip):
    """A tree for `run`."""
    if hip == 6:
        return llama.tree()
    archives = llama.debian.archives(llama.NEWER_SUITE, ("libhipblas3",), completed_by=(llama.SUITE,))
    return llama.debian.unpacked(archives)


def run(program, gpu, *arguments, hip=6, tree=None, execute=emulate, environment=None, **options):
    """The options and the result are those of `mock_gpu.run`. The stand-in has to find HIP for itself.

    `tree` has Debian's HIP and C library, in place of the pinned HIP 6. No test may use one, or HIP 7.
    """
    words, folder = [Path(program).absolute(), *arguments], judges.hip_runtime() / "lib"
    if tree := tree or (hip == 7 and llama.newer_hip()):
        folder = tree / LIBRARIES
        words.insert(0, folder / "ld-linux-x86-64.so.2")
    environment = WITHOUT_VIRTUAL_MEMORY | {"LD_LIBRARY_PATH": folder} | (environment or {})
    options = {"runtime": mock_gpu.build.driver()} | options  # In place of a preloaded HIP.
    return mock_gpu.run(words, gpu, execute=execute, environment=environment, **options)
