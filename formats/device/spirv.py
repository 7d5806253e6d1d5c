"""SPIR-V modules, as far as their header and their opcodes."""

from __future__ import annotations

import struct
from dataclasses import dataclass

from fatpack.formats.source import Source

_HEADER = struct.Struct("<IIHHII")  # Magic, version, generator's version, generator, bound, reserved.
_INSTRUCTION = struct.Struct("<HH")  # Opcode, length in words.
_MAGIC, _WORD = 0x07230203, 4
_AMDGCN_FLAVOUR = 0xFFFF
_SPECIALISATION_CONSTANTS = {48, 49, 50}  # True, false and a number.


@dataclass(frozen=True)
class SpirvModule:
    is_for_amdgcn: bool  # It follows HIP's conventions, and may call AMDGPU intrinsics.
    has_specialisation_constants: bool


def read_spirv(source: Source) -> SpirvModule:
    magic, _, flavour, *_ = source.unpack(_HEADER, 0, "the SPIR-V header")
    if magic != _MAGIC:
        raise source.error(0, "this is not SPIR-V")
    data, at, opcodes = source.read(0, source.size), _HEADER.size, set()
    while at < len(data):
        opcode, length = _INSTRUCTION.unpack(data[at : at + _WORD].ljust(_WORD, b"\0"))
        if length == 0 or at + _WORD * length > len(data):
            raise source.error(at, "a SPIR-V instruction does not fit the module")
        opcodes.add(opcode)
        at += _WORD * length
    return SpirvModule(flavour == _AMDGCN_FLAVOUR, not opcodes.isdisjoint(_SPECIALISATION_CONSTANTS))
