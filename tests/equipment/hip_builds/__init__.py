"""Builds HIP fixtures with Debian's hipcc (LLVM 15) and with clang 22, each with real device libraries."""

import functools
import hashlib
import os
import sys
from pathlib import Path

from tests.equipment import judges, mock_gpu
from tests.equipment.cache import cached_directory
from tests.equipment.mock_gpu.build import hip_link_options
from tests.equipment.mock_gpu.emulation import emulate

HERE = Path(__file__).parent
LIBRARY = HERE / "library.hip"
COMPILERS = ("hipcc", "clang")
EMBED_ALL, EMBED_OPTIMISED = (
    ("-Xclang", "-fembed-bitcode=all"),
    ("-save-temps=obj", "-Xclang", "-fembed-bitcode=all"),
)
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


def run(library, gpu, emulated=True):
    """What the library's `run` returns and computes under AMD's runtime, and the dispatches."""
    old_gpus = {"HSA_DISABLE_IMAGE": 1, "ROC_ENABLE_PRE_VEGA": 1}
    variables = mock_gpu.dependencies(library) | old_gpus
    arguments = [sys.executable, "-c", _CLIENT, library]
    result = mock_gpu.run(arguments, gpu, execute=emulate if emulated else None, environment=variables)
    return result.stdout.split(), result.dispatches
