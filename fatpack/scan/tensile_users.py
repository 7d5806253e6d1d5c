"""The libraries whose kernel files Tensile builds, and how to know them and their folders."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from enum import StrEnum
from pathlib import PurePath

from fatpack.formats.host import device_queries
from fatpack.formats.host.search import contains
from fatpack.scan.inputs import Input

_ANY_USER = re.compile("rocblas|hipblaslt|hipsparselt")
_PARTS_THAT_TELL = 4  # Of a path.
_HIPBLASLT_LIBRARY = re.compile(r"(?:lib)?hipblaslt(?:-\w+)?\.(?:so|dll)\b", re.IGNORECASE)
_ONLY_OF_HIPBLASLT = ("TensileLiteLibrary", "hipblasltExtOpLibrary", "hipblasltTransform", "extop_")


class User(StrEnum):
    ROCBLAS = "rocBLAS"
    HIPBLASLT = "hipBLASLt"

    def is_in(self, input: Input) -> bool:
        return is_rocblas(input) if self is User.ROCBLAS else is_hipblaslt(input)


def user_of(folder: str, files: Iterable[str]) -> User | None:
    """None for hipSPARSELt, whose files have the same names as hipBLASLt's."""
    named = _ANY_USER.findall("/".join(_last_parts(os.path.abspath(folder))))
    if named[-1:] == ["hipsparselt"]:
        return None
    is_hipblaslt = named[-1:] == ["hipblaslt"] or any(it.startswith(_ONLY_OF_HIPBLASLT) for it in files)
    return User.HIPBLASLT if is_hipblaslt else User.ROCBLAS


def is_of_another_user(path: str) -> bool:
    """Than rocBLAS."""
    return any(it != "rocblas" for part in _last_parts(path) for it in _ANY_USER.findall(part))


def is_rocblas(input: Input) -> bool:
    """Or a library that has it linked in."""
    file = input.files[0] if input.members is None else None
    may_be = bool(file and (file.pe or (file.host and file.host.registers_hip_code)))
    return may_be and _has_constant(input, b"ROCBLAS_TENSILE_LIBPATH")


def is_hipblaslt(input: Input) -> bool:
    """Most builds of it have no GPU code."""
    is_named = input.members is None and _HIPBLASLT_LIBRARY.match(_own_name(input))
    return bool(is_named) and _has_constant(input, b"HIPBLASLT_TENSILE_LIBPATH")


def _own_name(input: Input) -> str:
    return PurePath(input.path or input.name).name


def _has_constant(input: Input, word: bytes) -> bool:
    (file,) = input.files
    if file.pe:
        return any(contains(data, word) for data in file.pe.host_data)
    return bool(file.host and file.host.tables and device_queries.has_constant(file.host.tables, word))


def _last_parts(path: str) -> list[str]:
    return path.lower().replace("\\", "/").split("/")[-_PARTS_THAT_TELL:]
