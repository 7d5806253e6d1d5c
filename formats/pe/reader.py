"""Find the fat binary sections of a PE file. Their names are those of ELF, cut to eight characters."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from fatpack.formats import elf
from fatpack.formats.host import x86
from fatpack.formats.host.hidden import FATBIN_SECTION, FATBIN_SECTIONS
from fatpack.formats.host.tables import WORD
from fatpack.formats.host.wrappers import (
    CUDA_WRAPPER_SECTION,
    WRAPPER_SECTION,
    Wrapper,
    by_target,
    parse_wrappers,
)
from fatpack.formats.patchwork import Patchwork, whole
from fatpack.formats.pe.headers import AMD64, CERTIFICATES, EXECUTABLE, Headers, Section, short_name
from fatpack.formats.pe.linkage import Linkage, read_linkage
from fatpack.formats.source import Extent, Piece

if TYPE_CHECKING:
    from fatpack.formats.kpack.marker import Marker


@dataclass(frozen=True)
class PeSection:
    index: int
    content: Extent
    address: int  # Where it is loaded, with the image's base.
    wrappers: tuple[Wrapper, ...]

    @property
    def bundle_offsets(self) -> tuple[int, ...]:
        return tuple(sorted({wrapper.target - self.address for wrapper in self.wrappers}))

    def wrappers_of(self, fatbin: Extent) -> list[Wrapper]:
        return self._wrappers_by_target.get(self.address + fatbin.offset - self.content.offset, [])

    @cached_property
    def _wrappers_by_target(self) -> dict[int, list[Wrapper]]:
        return by_target(self.wrappers)


@dataclass(frozen=True)
class PeFile:
    headers: Headers
    sections: Mapping[str, PeSection]  # By their names in ELF.
    marker: Marker | None = None  # If its kernels are in kpack archives. It then has no sections.

    @property
    def unsupported(self) -> str | None:
        if FATBIN_SECTION in self.sections and not self.sections[FATBIN_SECTION].wrappers:
            return "no wrapper points into its fat binary"
        return None if self.headers.file.machine == AMD64 else "its processor is not x86-64"

    @property
    def is_signed(self) -> bool:
        return self.headers.directory(CERTIFICATES).size > 0

    @property
    def host_data(self) -> list[Extent]:
        return list(map(self.headers.content, self.headers.data_sections))

    @cached_property
    def linkage(self) -> Linkage:
        return read_linkage(self.headers, b"".join(self._hollow().chunks()))

    @cached_property
    def stray(self) -> str | None:
        """A use of a fat binary that no wrapper makes, and that may depend on its size and contents."""
        return next((use for section in self.sections.values() for use in self._uses(section)), None)

    def _uses(self, section: PeSection) -> Iterator[str]:
        headers, base = self.headers, self.headers.optional.image_base
        span = range(section.address, section.address + section.content.size)
        for address in self.linkage.relocations - {it.pointer_address - base for it in section.wrappers}:
            place = headers.loaded_at(address, WORD.size)
            if base + address in span or (place and WORD.unpack(place.read())[0] in span):
                yield f"the relocation at address {address:#x}"
        starts = {section.address + offset - base for offset in (0, *section.bundle_offsets)}
        for code in (it for it in headers.sections if it.flags & EXECUTABLE):
            uses = x86.uses_in(headers.content(code), code.address, x86.LEA, starts)
            yield from (f"the code at address {address:#x}" for address in uses)

    def _hollow(self) -> Patchwork:
        """The file without its fat binaries, which are nearly all of it."""
        headers, own = self.headers, {section.index for section in self.sections.values()}
        end = min(it.offset for it in headers.sections if it.file_size)
        pieces = Patchwork.of(whole(headers.source)).between(0, end)
        sections: list[Section] = []
        for index, section in enumerate(headers.sections):
            sections.append(replace(section, offset=end, file_size=0 if index in own else section.file_size))
            pieces.append(Piece(end, Extent(headers.source, section.offset, sections[-1].file_size)))
            end = pieces[-1].end
        return Patchwork.stack([*pieces, Piece(headers.sections_offset, elf.pack_table(sections))], end)


def read_pe(headers: Headers) -> PeFile:
    source, base = headers.source, headers.optional.image_base
    wrappers = [
        wrapper
        for name in (WRAPPER_SECTION, CUDA_WRAPPER_SECTION)
        for section in map(headers.sections.__getitem__, headers.indices_named(short_name(name)))
        for wrapper in parse_wrappers(headers.content(section), base + section.address, name)
    ]
    if any(it.kpack for it in wrappers):
        from fatpack.formats.kpack.marker import read_marker

        places = ((base + it.address, headers.content(it)) for it in headers.sections)
        return PeFile(headers, {}, read_marker(source, wrappers, places))
    sections = {}
    for name in FATBIN_SECTIONS:
        for index in headers.indices_named(short_name(name)):
            if name in sections:
                raise source.error(
                    headers.sections_offset, f"there is more than one {name} section", "unsupported"
                )
            content, start = headers.content(headers.sections[index]), base + headers.sections[index].address
            inside = tuple(wrapper for wrapper in wrappers if start <= wrapper.target < start + content.size)
            sections[name] = PeSection(index, content, start, inside)
    for wrapper in set(wrappers).difference(*(section.wrappers for section in sections.values())):
        raise source.error(
            wrapper.offset, f"a wrapper points at {wrapper.target:#x}, outside any fat binary section"
        )
    return PeFile(headers, sections)
