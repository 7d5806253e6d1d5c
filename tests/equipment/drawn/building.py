"""Compiles a drawn kernel for the GPU, and computes its result on the CPU. Both are cached by content."""

import hashlib
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from tests.equipment import judges
from tests.equipment.cache import cached_directory
from tests.equipment.drawn import compilers

HEADERS = Path(__file__).with_name("headers")
_DEVICE = "-xhip", "--cuda-device-only", "--no-gpu-bundle-output", "-nogpuinc", "-nogpulib"
_HOST = "-xc++", "-O0", "-ffp-contract=off", "-Xclang", "-ffloat16-excess-precision=none", "-fno-exceptions"
# Undefined behaviour is the generator's mistake, and must not pass for the translator's.
_SANITIZED = "-fsanitize=undefined,float-cast-overflow", "-fno-sanitize=function,vptr", "-fsanitize-trap=all"
_COMMON = "-std=c++17", "-w", f"-I{HEADERS}"
_PATIENCE = 120  # Seconds.


class CompilerFailure(Exception):
    """The GPU's compiler crashed or gave up on a program that the CPU's accepts."""


class UnsoundKernel(Exception):
    """The generator drew a program that has no one right result."""


@cache
def _headers():
    return [path.read_text() for path in sorted(HEADERS.iterdir())]


def _cached(make, *inputs):
    digest = hashlib.sha256(repr((_headers(), inputs)).encode()).hexdigest()[:24]
    entry = cached_directory(f"drawn/{digest}", lambda directory: (directory / "made").write_bytes(make()))
    return (entry / "made").read_bytes()


def code_object(program, build):
    def make():
        compiler = Path(judges.tool(build.compiler)).resolve()  # Its own linker is beside it.
        with tempfile.TemporaryDirectory() as directory:
            image = Path(directory, "image")
            command = [
                compiler,
                *_DEVICE,
                *_COMMON,
                *build.options,
                "-fno-crash-diagnostics",
                "-",
                "-o",
                image,
            ]
            result = subprocess.run(
                command,
                input=program.text,
                capture_output=True,
                text=True,
                env={"TMPDIR": directory, "LLVM_DISABLE_SYMBOLIZATION": "1"},
                timeout=_PATIENCE,
            )
            if result.returncode:
                complaints = [line for line in result.stderr.splitlines() if "error" in line.lower()]
                raise CompilerFailure((complaints or [result.stderr])[0])
            return image.read_bytes()

    return _cached(make, compilers.version(build.compiler), _DEVICE, build.options, program.text)


def _run(executable, order, given):
    result = subprocess.run([executable, order], input=given, capture_output=True, timeout=_PATIENCE)
    if result.returncode:
        raise UnsoundKernel(f"its behaviour is undefined: it ended with status {result.returncode}")
    return result.stdout


def host_output(program):
    """The output buffer. It must not depend on the order in which the work-items run."""
    given = program.inputs + program.arguments + program.initial_output

    def make():
        with tempfile.TemporaryDirectory() as directory:
            executable = Path(directory, "kernel")
            options = *_HOST, *_SANITIZED, *_COMMON, "-fuse-ld=lld", "-", "-lm", "-o", executable
            judges.run(compilers.NEW_CLANG, *options, input=program.text)
            forwards, backwards = (_run(executable, order, given) for order in ("forwards", "backwards"))
        if race := program.difference(forwards, backwards):
            raise UnsoundKernel(f"it has a race: {race}")
        return forwards

    return _cached(make, compilers.version(compilers.NEW_CLANG), _HOST, _SANITIZED, program.text, given)
