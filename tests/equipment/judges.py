"""Outside programs that judge fatpack's output, and how to install them."""

import asyncio
import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

from tests.equipment.cache import cached_directory

DEBIAN_PACKAGE_OF = {
    "llvm-objdump-22": "llvm-22",
    "clang-22": "clang-22",
    "clang-offload-bundler-22": "clang-tools-22",
    "ld.lld-22": "lld-22",
    "eu-elflint": "elfutils",
    "patchelf": "patchelf",
    "gcc": "build-essential",
    "g++": "build-essential",
    "git": "git",
    "hipcc": "hipcc",
    "dh": "debhelper",
    "rpmbuild": "rpm",
    "find-debuginfo": "debugedit",
    "cpio": "cpio",
    "man": "man-db",
    "unzip": "unzip",
    "zip": "zip",
    "bzip2": "bzip2",
    "xz": "xz-utils",
    "zstd": "zstd",
    "mold": "mold",
    "wine": "wine",
    "zsh": "zsh",
    "fish": "fish",
}
LLVM_LIBRARY = Path("/usr/lib/llvm-22/lib/libLLVMAMDGPUCodeGen.a")  # llvm-22-dev has no program to look for.
HIP_VERSION = "6.3.3"


def tool(name):
    """The path of a judge. A missing one fails the test in CI and skips it elsewhere."""
    path = shutil.which(name)
    if path is None:
        _missing(name)
    return path


def require_llvm_libraries():
    if not LLVM_LIBRARY.exists():
        _missing("llvm-22-dev")


def _missing(name):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed: run tests/run")


def run(name, *arguments, **options):
    """A judge's standard output. It must succeed."""
    result = subprocess.run([tool(name), *map(str, arguments)], capture_output=True, text=True, **options)
    assert result.returncode == 0, f"{name} exited with {result.returncode}:\n{result.stderr[-4000:]}"
    return result.stdout


def install_debian_tools():
    missing = sorted({package for name, package in DEBIAN_PACKAGE_OF.items() if not shutil.which(name)})
    if not LLVM_LIBRARY.exists():
        missing.append("llvm-22-dev")
    if missing:
        sudo = ["sudo"] if os.geteuid() else []
        apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
        subprocess.run([*apt, "update"], check=False)  # One unreachable extra repository is no obstacle.
        subprocess.run([*apt, "install", "--no-install-recommends", *missing], check=True)


def nvidia_tool(name):
    """nvcc, ptxas, fatbinary or cuobjdump, from NVIDIA's wheels."""
    return tool(str(cuda_home() / "bin" / name))


def older_cuobjdump():
    """cuobjdump 13 rejects the device-linked cubins of CUDA 12.1."""
    return _conda_prefix("cuobjdump-12.2", "cuda-cuobjdump=12.2") / "bin" / "cuobjdump"


def nvprune():
    return _conda_prefix("nvprune-13.2", "cuda-nvprune=13.2") / "bin" / "nvprune"


def cuda_home():
    return Path(sysconfig.get_path("purelib"), "nvidia", "cu13")


def hip_runtime():
    """The prefix of AMD's unmodified HIP runtime."""
    return _conda_prefix(f"hip-runtime-{HIP_VERSION}", f"hip-runtime-amd={HIP_VERSION}")


def device_libraries():
    return _conda_prefix("device-libraries-6.4.3", "rocm-device-libs=6.4.3") / "lib" / "amdgcn" / "bitcode"


def spirv_translator():
    return _conda_prefix("llvm-spirv-19", "llvm-spirv-19") / "bin" / "llvm-spirv-19"


def newer_c_library():
    return _conda_prefix("glibc-2.39", "sysroot_linux-64=2.39", "libstdcxx>=14")


def windows_python():
    return _conda_prefix("windows-python-3.11", "python=3.11", platform="win-64") / "python.exe"


def cublas_headers(release):
    """Without the library, which is 400 MB."""
    version = {12: "12.9.2.10", 13: "13.3.0.5"}[release]
    prefix = _conda_prefix(f"cublas-headers-{version}", f"libcublas-dev={version}", alone=True)
    return prefix / "targets" / "x86_64-linux" / "include"


def _conda_prefix(name, *specs, platform="linux-64", alone=False):
    return cached_directory(name, lambda prefix: _install_from_conda_forge(specs, platform, prefix, alone))


def _install_from_conda_forge(specs, platform, prefix, alone):
    if shutil.which("micromamba"):
        prefix.rmdir()  # micromamba insists on creating it.
        options = [
            "--override-channels",
            "--channel=conda-forge",
            f"--platform={platform}",
            f"--prefix={prefix}",
            *["--no-deps"] * alone,
        ]
        subprocess.run(["micromamba", "create", "--quiet", "--yes", *options, *specs], check=True)
    else:
        asyncio.run(_install_with_rattler(specs, platform, prefix, alone))


async def _install_with_rattler(specs, platform, prefix, alone):
    import rattler

    machine = {"platforms": [platform, "noarch"], "virtual_packages": rattler.VirtualPackage.detect()}
    records = await rattler.solve(["conda-forge"], list(specs), **machine)
    records = [it for it in records if not alone or specs[0].startswith(f"{it.name.normalized}=")]
    await rattler.install(records, prefix, platform=rattler.Platform(platform), show_progress=False)
