"""Builds CUDA fixtures with NVIDIA's nvcc, and reads files with its cuobjdump and fatbinary."""

import functools
import hashlib
import re
import tempfile
from pathlib import Path

from tests.equipment import judges
from tests.equipment.cache import cached_directory

HERE = Path(__file__).parent
PLAIN, SORT = ("plain.cu",), ("sort.cu",)
CORPUS = [
    ("torchvision", "_C_stable.so"),
    ("torchvision", "libnvjpeg*"),
    ("nvidia-cuda-runtime-cu12", "libcudadevrt.a"),
    *(("bitsandbytes", f"*cuda{release}.so") for release in (118, 121, 124, 126, 128, 130, 132)),
]
RELOCATABLE = ("-rdc=true", "-DRELOCATABLE", "plain.cu", "scaled.cu")


@functools.cache
def build(architecture, *arguments, code="sm_{0},compute_{0}", name="library.so"):
    """The suffix of `name` says what to build. It is shared: copy it before changing it."""
    kind = {".so": "-shared", ".o": "-c", ".a": "-lib", ".fatbin": "-fatbin", ".ptx": "-ptx"}[
        Path(name).suffix
    ]
    command = [
        judges.nvidia_tool("nvcc"),
        kind,
        "-Xcompiler=-fPIC",
        f"-L{judges.cuda_home() / 'lib'}",
        *arguments,
    ]
    command.append(f"-gencode=arch=compute_{architecture},code=[{code.format(architecture)}]")
    inputs = (
        command,
        name,
        [path.read_bytes() for path in sorted(HERE.glob("*.cu"))],
        judges.run(command[0], "-V"),
    )

    def fill(directory):
        judges.run(*command, "-o", directory / name, cwd=HERE)

    return (
        cached_directory(f"cuda-build-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]}", fill) / name
    )


def for_many_gpus(name="library.so", *options):
    codes = "sm_80 compute_80 sm_86 sm_90 compute_90 sm_90a compute_90a sm_100f sm_100a"
    flags = (f"-gencode=arch=compute_{code.partition('_')[2]},code={code}" for code in codes.split())
    return build(75, *flags, *options, *PLAIN, code="sm_{0}", name=name)


def cuobjdump_for(path):
    return judges.older_cuobjdump() if "cuda121" in Path(path).name else judges.nvidia_tool("cuobjdump")


def dump(path, kind):
    """(target, content) of each cubin or PTX, in the order in which cuobjdump finds them."""
    option, suffix = {"cubin": ("-xelf", "cubin"), "ptx": ("-xptx", "ptx")}[kind]
    with tempfile.TemporaryDirectory() as directory:
        log = judges.run(cuobjdump_for(path), "-all", option, "all", path, cwd=directory)
        names = re.findall(rf"^Extracting .*?: (\S*(sm_\d+[af]?)\.{suffix})", log, re.MULTILINE)
        return [(target, Path(directory, name).read_bytes()) for name, target in names]


def fatbinary(images, *options):
    """The container of (kind, target, content) images."""
    with tempfile.TemporaryDirectory() as directory:
        for number, (kind, target, content) in enumerate(images):
            Path(directory, str(number)).write_bytes(content)
            options += (f"--image3=kind={kind},sm={target.removeprefix('sm_')},file={number}",)
        judges.run(judges.nvidia_tool("fatbinary"), "-64", "--create=out", *options, cwd=directory)
        return Path(directory, "out").read_bytes()


def ptx(body="", target="sm_75", version="8.0", after=""):
    """A module whose kernel `first` runs `body`."""
    head = f".version {version}\n.target {target}\n.address_size 64\n"
    return f"{head}{after}\n.visible .entry first()\n{{\n{body}\nret;\n}}\n".encode()
