"""Read bitcode that is newer than the LLVM of llvmlite, where only its attributes are."""

from __future__ import annotations

import re

from fatpack.formats.device.bitcode import Strings, edit_attributes
from fatpack.formats.source import Source
from fatpack.recompile.toolchain import compiler

# By their numbers in LLVM 23's LLVMBitCodes.h.
_DEAD_ON_RETURN, _DENORMAL_FPENV, _NO_OUTLINE, _FLATTEN, _NO_IPA = 103, 106, 107, 108, 109
_STAND_IN = "~"  # For denormal_fpenv, until the text has room for its older spelling.
_DENORMAL_KINDS = ("ieee", "preserve-sign", "positive-zero", "dynamic")
_ATTRIBUTE_GROUP = re.compile(r"^attributes #.*", re.MULTILINE)


def as_text(bitcode: bytes) -> str:
    older = edit_attributes(Source.of_bytes("the bitcode", bitcode), lambda strings: strings, _as_strings)
    return _ATTRIBUTE_GROUP.sub(lambda match: _respelled(match[0]), compiler.bitcode_as_text(older))


def _as_strings(number: int, value: int | None) -> Strings | None:
    if number == _DENORMAL_FPENV:
        return {_STAND_IN: str(value or 0)}
    is_hint = number in (_NO_OUTLINE, _FLATTEN, _NO_IPA) or (number == _DEAD_ON_RETURN and value is not None)
    return {} if is_hint else None


def _respelled(group: str) -> str:
    group = re.sub(r'"uniform-work-group-size"(?!=)', r'\g<0>="true"', group)
    return re.sub(rf'"{_STAND_IN}"="(\d+)"', lambda match: _denormal_modes(int(match[1])), group)


def _denormal_modes(bits: int) -> str:
    """Two bits each: the mode of results and of operands, and then the same for 32-bit floats."""
    kinds = [_DENORMAL_KINDS[bits >> shift & 3] for shift in (0, 2, 4, 6)]
    return '"denormal-fp-math"="{},{}" "denormal-fp-math-f32"="{},{}"'.format(*kinds)
