"""Builds the CUDA files of these tests, and runs what is made of them."""

import functools
import hashlib
import sys
from pathlib import Path

import fatpack
from tests.equipment import cuda_programs, judges
from tests.equipment.cache import cached_directory

HERE = Path(__file__).parent
GPU, WAIVER = "gfx1100", "vendor-licensed"
# Each further argument is a library, perhaps loaded for all to see, or a call of the one before it.
_CLIENT = """
import ctypes, sys
for word in sys.argv[1:]:
    if "/" in word:
        library = ctypes.CDLL(word.removeprefix("global:"), ctypes.RTLD_GLOBAL * word.startswith("global:"))
    else:
        print(getattr(library, word)(3), end=" ", flush=True)
"""


def runtime():
    return judges.cuda_home() / "lib" / "libcudart.so.13"


@functools.cache
def made(name, *command, source=""):
    """The file that `command` writes, given `source` as source.c. It is shared: change only a copy."""

    def fill(directory):
        (directory / "libcudart.so").symlink_to(runtime())
        (directory / "curand_mtgp32_kernel.h").touch()  # clang's headers include it, and need nothing of it.
        (directory / "source.c").write_text(source)
        judges.run(*command, "-o", name, cwd=directory)

    inputs = (
        name,
        command,
        source,
        [it.read_bytes() for it in sorted(HERE.glob("*.cu"))],
        runtime().stat().st_size,
    )
    return cached_directory(f"port-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]}", fill) / name


def nvcc(name, *options):
    return made(name, judges.nvidia_tool("nvcc"), "-L.", f"-L{runtime().parent}", *options)


def unit(source, *options, compiler="nvcc", codes="sm_75 compute_75"):
    if compiler == "clang":
        toolkit = (
            f"--cuda-path={judges.cuda_home()}",
            "--cuda-gpu-arch=sm_75",
            "--no-offload-new-driver",
            "-I.",
        )
        return made("unit.o", "clang++-22", "-c", "-O2", "-fPIC", "-w", *toolkit, *options, HERE / source)
    flags = (f"-gencode=arch=compute_{code.partition('_')[2]},code={code}" for code in codes.split())
    return nvcc("unit.o", "-c", "-Xcompiler=-fPIC", *flags, *options, HERE / source)


def linked(name, *options, source=""):
    return made(name, "gcc", *["source.c"] * bool(source), *options, runtime(), "-lstdc++", source=source)


def library(*options, name="libpart.so", **how):
    return linked(name, "-shared", f"-Wl,-soname,{name}", unit("part.cu", *options, **how))


def program(compiler="nvcc", is_relocatable=False, *link_options):
    rdc = ("-DRELOCATABLE", "-rdc=true" if compiler == "nvcc" else "-fgpu-rdc") * is_relocatable
    units = [unit(source, *rdc, compiler=compiler) for source in ("main.cu", "part.cu")]
    if is_relocatable:
        units.append(nvcc("link.o", "-dlink", "-arch=sm_75", "-Xcompiler=-fPIC", *units))
    return linked("program", *units, *link_options)


def port(path, folder, allow=WAIVER, gpu=GPU, **options):
    """Where the copy is."""
    return Path(fatpack.port(path, gpu, output=folder, allow=allow, **options).outputs[0].output)


def run(program, *arguments, gpu=GPU):
    return cuda_programs.run(program, gpu, *arguments)


def calling(*words):
    return run(sys.executable, "-S", "-c", _CLIENT, *words)


def numbers(result):
    assert result.status == 0, result.stderr
    return [int(word) for word in result.stdout.split()]
