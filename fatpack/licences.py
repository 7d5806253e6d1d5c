"""Recognise NVIDIA's own libraries, whose licence forbids changing them."""

from __future__ import annotations

import re
from pathlib import PurePath

from fatpack.formats import elf
from fatpack.scan.inputs import Input
from fatpack.scan.model import ScannedFile

# Repair tools put a hash after the name. NCCL is open source, and so not listed.
_NAMES = re.compile(
    r"lib(cublas(Lt|Mp)?|cudadevrt|cudart|cudnn\w*|cudss\w*|cufft(w|Mp)?|cufile\w*|cupti|curand|cusolver(Mg|Mp)?"
    r"|cusparse(Lt)?|custatevec|cutensor(Mg|net)?|npp[a-z]+|nvblas|nvcomp|nvinfer\w*|nvjpeg(2k)?|nvtiff)"
    r"(_static\w*)?([-.].*)?"
)


def nvidia_library(input: Input) -> str | None:
    """The name by which it is one of them: its file's or its own."""
    names = (PurePath(input.path or input.name).name, *map(_soname, input.files))
    return next((name for name in names if _NAMES.fullmatch(name)), None)


def _soname(file: ScannedFile) -> str:
    tables = file.host.tables if file.host else None
    return "".join(tables.dynamic_strings(elf.DT_SONAME)[-1:]) if tables else ""
