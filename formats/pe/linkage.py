"""What a PE file imports and exports, and which pointers the loader adjusts. No address has the base."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fatpack.formats.host.tables import WORD
from fatpack.formats.pe.headers import Headers

_DIR64 = 10  # The type of a base relocation of 64 bits.


@dataclass(frozen=True)
class Imported:
    library: str  # In lower case.
    name: str  # Empty if it goes by a number.
    slot: int  # The word that the loader fills, or else the first call.
    is_delayed: bool


@dataclass(frozen=True)
class Linkage:
    imports: tuple[Imported, ...]
    exports: Mapping[int, str]  # By their addresses.
    relocations: frozenset[int]


def read_linkage(headers: Headers, content: bytes) -> Linkage:
    """`content` is the file, and may lack its fat binaries."""
    import lief

    lief.logging.disable()
    lief.disable_leak_warning()  # The command ends without collecting cycles, which an error leaves.
    binary: Any = lief.PE.parse(content)
    if binary is None:
        raise headers.source.error(headers.offset, "lief cannot read this PE file")
    libraries = [(it, it.import_address_table_rva, False) for it in binary.imports]
    libraries += ((it, it.iat, True) for it in binary.delay_imports)
    imports = tuple(
        Imported(_text(library.name).lower(), _text(entry.name), slots + number * WORD.size, is_delayed)
        for library, slots, is_delayed in libraries
        for number, entry in enumerate(library.entries)
    )
    exports = {
        it.address: _text(it.name) for it in (binary.get_export().entries if binary.has_exports else ())
    }
    blocks = ((block.virtual_address, entry.data) for block in binary.relocations for entry in block.entries)
    relocations = frozenset(page + (data & 0xFFF) for page, data in blocks if data >> 12 == _DIR64)
    return Linkage(imports, exports, relocations)


def _text(name: str | bytes) -> str:
    return name if isinstance(name, str) else name.decode("ascii", "replace")
