"""What a CUDA file registers with its runtime, and which of its PTX suits which compute capability."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from fatpack.core.errors import RefusedError
from fatpack.core.target import Target
from fatpack.formats.fatbin.model import Fatbin, Image
from fatpack.formats.host.hidden import CUDA_RELOCATABLE_SECTION, CUDA_SECTION
from fatpack.formats.host.wrappers import Wrapper
from fatpack.planning.donors import find_donors
from fatpack.planning.obstacles import is_stub
from fatpack.scan.model import ScannedFile


@dataclass(frozen=True, eq=False)
class Module:
    """The GPU code of one source file."""

    file: ScannedFile
    index: int

    @property
    def fatbin(self) -> Fatbin:
        return self.file.fatbins[self.index]

    @cached_property
    def ptx(self) -> dict[Target, Image]:
        return find_donors(self.file, self.index).ptx

    def source_for(self, capability: int) -> Target:
        """Its newest PTX that such a GPU could take, or else its oldest."""
        plainest_first = sorted(self.ptx, key=lambda it: it.sm)
        fitting = (it for it in plainest_first if it.sm[0] <= capability)
        return max(fitting, key=lambda it: it.sm[0], default=plainest_first[0])

    def suits(self, capability: int) -> bool:
        """Whether it has PTX of the very build that host code expects such a GPU to run."""
        built = (it.label.target.sm[0] for it in self.file.originals(self.index) if it.label.target)
        expected = max((it for it in built if it <= capability), default=None)
        return expected == self.source_for(capability).sm[0]


@dataclass(frozen=True)
class Registration:
    """It becomes one bundle. With -rdc it has several modules, which are linked."""

    wrappers: tuple[Wrapper, ...]
    modules: tuple[Module, ...]


def find_registrations(file: ScannedFile) -> tuple[Registration, ...]:
    """Without those that have neither kernels nor variables."""
    sections = file.host.sections if file.host else {}
    parts = tuple(_modules_in(file, CUDA_RELOCATABLE_SECTION))
    found = []
    for module in _modules_in(file, CUDA_SECTION):
        wrappers = tuple(sections[CUDA_SECTION].wrappers_of(module.fatbin.stored))
        if parts and not module.ptx and any(it.is_device_linked for it in wrappers):
            # The file does not say which parts went into which device link, so each gets them all.
            found.append(Registration(wrappers, parts))
        elif wrappers and (module.ptx or not is_stub(module.fatbin)):
            found.append(Registration(wrappers, (module,)))
        elif not wrappers and not is_stub(module.fatbin):
            problem = "its host code finds some kernels in a way of its own, and not through CUDA's runtime"
            raise RefusedError(problem, "not-rewritable")
    wrappers = sections[CUDA_SECTION].wrappers if CUDA_SECTION in sections else ()
    if parts and not any(it.is_device_linked for it in wrappers):
        raise RefusedError("it was built with -rdc, and its device link is not in this file", "not-linked")
    return tuple(found)


def _modules_in(file: ScannedFile, name: str) -> Iterator[Module]:
    if section := file.host.sections.get(name) if file.host else None:
        region = section.content
        inside = (n for n, it in enumerate(file.fatbins) if region.offset <= it.stored.offset < region.end)
        modules = (Module(file, index) for index in inside)
        is_part = name == CUDA_RELOCATABLE_SECTION
        yield from (it for it in modules if not is_part or it.ptx or not is_stub(it.fatbin))


def has_more_shared_memory(capability: int) -> bool:
    """Whether such a GPU gives a block more than the 64 KiB that AMD's do."""
    return capability >= 70 and capability != 75


def capabilities(modules: Sequence[Module]) -> list[int]:
    """Those for which there is any PTX, the newest first."""
    return sorted({target.sm[0] for module in modules for target in module.ptx}, reverse=True)
