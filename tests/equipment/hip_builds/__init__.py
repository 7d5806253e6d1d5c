"""Builds HIP fixtures with Debian's hipcc (LLVM 15) and with clang 22, each with real device libraries."""

import functools
import hashlib
import os
import sys
from pathlib import Path

from tests.equipment import bundles, judges, mock_gpu
from tests.equipment.cache import cached_directory
from tests.equipment.mock_gpu.build import hip_link_options
from tests.equipment.mock_gpu.emulation import emulate

HERE = Path(__file__).parent
LIBRARY = HERE / "library.hip"
COMPILERS = ("hipcc", "clang")
EMBED_ALL = "-Xclang", "-fembed-bitcode=all"
COUNT = 128

_CLIENT = f"""
import sys
from ctypes import *
hip, library, pointer = CDLL(None), CDLL(sys.argv[1]), c_void_p()
values = (c_float * {COUNT})(*range({COUNT}))
assert hip.hipMalloc(byref(pointer), c_size_t(sizeof(values))) == 0
assert hip.hipMemcpy(pointer, values, c_size_t(sizeof(values)), 1) == 0
count = library.run(pointer)
hip.hipMemcpy(values, pointer, c_size_t(sizeof(values)), 2)
print(count, *values)
"""


def command(compiler):
    if compiler == "hipcc":
        return ["env", "HIP_PLATFORM=amd", judges.tool("hipcc"), "-D__HIP_PLATFORM_AMD__", "-fPIC", "-O3"]
    libraries = f"--rocm-device-lib-path={judges.device_libraries()}"
    return [
        judges.tool("clang-22"),
        "-nogpuinc",
        "-no-hip-rt",
        libraries,
        "-fPIC",
        "-O3",
        "-mcode-object-version=5",
    ]


def environment(compiler):
    """clang finds its linker and bundler by their plain names."""
    return os.environ | (
        {"PATH": f"/usr/lib/llvm-22/bin:{os.environ['PATH']}"} if compiler == "clang" else {}
    )


def link(compiler, target, output, *arguments):
    options = ["--hip-link", f"--offload-arch={target}", "-shared", *arguments, *_runtime(compiler)]
    judges.run(*command(compiler), *options, "-o", output, env=environment(compiler))
    return output


def _runtime(compiler):
    return [] if compiler == "hipcc" else hip_link_options()


@functools.cache
def build(compiler, targets, *options, source=LIBRARY):
    """A library, or an object if `options` has -c. It is shared: copy it before changing it."""
    arguments = [*command(compiler), *(f"--offload-arch={target}" for target in targets.split()), *options]
    if "-c" not in options:
        arguments += ["-shared", *_runtime(compiler)]
    contents = [path.read_bytes() for path in (source, HERE / "minimal.h")]
    digest = hashlib.sha256(repr((arguments, contents)).encode()).hexdigest()[:12]
    name = source.stem + (".o" if "-c" in options else ".so")

    def fill(directory):
        judges.run(*arguments, source, "-o", directory / name, env=environment(compiler))

    return cached_directory(f"hip-build-{digest}", fill) / name


def code_object(source, target, *options):
    """The device code alone, as clang 22 builds it."""
    alone = "--cuda-device-only", "--no-gpu-bundle-output", "-c"
    return build("clang", target, *alone, *options, source=source).read_bytes()


def build_with_optimised_bitcode(target, directory, *options):
    """clang 22's own -fembed-bitcode leaves the code objects unlinked, so the steps are taken one by one."""
    bitcode, image, bundle, library = (directory / name for name in ("k.bc", "k.co", "k.hipfb", "k.so"))
    clang, variables = [*command("clang"), f"--offload-arch={target}", *options], environment("clang")
    judges.run(
        *clang, "--cuda-device-only", "--no-gpu-bundle-output", "-emit-llvm", "-c", LIBRARY, "-o", bitcode
    )
    back_end = ["--target=amdgcn-amd-amdhsa", f"-mcpu={target}", "-nogpulib", "-O3", *EMBED_ALL]
    judges.run("clang-22", *back_end, bitcode, "-o", image, env=variables)
    bundle.write_bytes(bundles.bundle({target: image.read_bytes()}))
    host = ["--cuda-host-only", "-Xclang", "-fcuda-include-gpubinary", "-Xclang", bundle]
    judges.run(*clang, *host, "-c", LIBRARY, "-o", directory / "k.o", env=variables)
    judges.run("g++", "-shared", directory / "k.o", *hip_link_options(), "-o", library)
    return library


def run(library, gpu, emulated=True):
    """What the library's `run` returns and computes under AMD's runtime, and the dispatches."""
    old_gpus = {"HSA_DISABLE_IMAGE": 1, "ROC_ENABLE_PRE_VEGA": 1}
    variables = mock_gpu.dependencies(library) | old_gpus
    arguments = [sys.executable, "-c", _CLIENT, library]
    result = mock_gpu.run(arguments, gpu, execute=emulate if emulated else None, environment=variables)
    return result.stdout.split(), result.dispatches
