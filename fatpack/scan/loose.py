"""Kernel files: those of a package that the host code opens by the name of the GPU."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable

from fatpack.core.target import Target
from fatpack.scan.coverage import Support, support
from fatpack.scan.inputs import Input
from fatpack.scan.model import LONE_IMAGES, FileKind
from fatpack.scan.path_names import name_in

GPU_NAME = re.compile(r"gfx\d{2}[0-9a-f]{0,2}|sm_?\d{2,3}")


def is_device_code(input: Input) -> bool:
    """With no library around it."""
    return input.kind in (*LONE_IMAGES, FileKind.BUNDLE, FileKind.CUDA_FATBIN)


def is_kernel_file(input: Input) -> bool:
    """Another target in one would never be looked for, and it is only one of several for the same kernels."""
    if input.path is None:
        return False
    is_named = is_device_code(input) and bool(GPU_NAME.search(input.path) or name_in(input.path))
    return input.kind in LONE_IMAGES or is_named


def kernel_folders(inputs: Iterable[Input]) -> dict[str, list[Input]]:
    """The kernel files by their folder. Folders that differ only in a GPU's name count as one."""
    folders: dict[str, list[Input]] = {}
    for input in filter(is_kernel_file, inputs):
        folders.setdefault(GPU_NAME.sub("*", posixpath.dirname(input.path or "")), []).append(input)
    return folders


def folder_support(files: Iterable[Input], gpu: Target) -> Support | None:
    """None if the folder has no code of the GPU's vendor."""
    fatbins = [it for input in files for it in input.files[0].fatbins if gpu.vendor in it.vendors]
    return max((support(fatbin.images, gpu) for fatbin in fatbins), default=None)
