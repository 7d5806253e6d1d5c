"""Does a library choose its kernels, or their launch shapes, by the name of the GPU?

Such a library can return success and wrong results when it is given another GPU's kernels.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING

from fatpack.core.kernel_names import short_name
from fatpack.formats.host import device_queries
from fatpack.formats.host.reader import HostElf
from fatpack.formats.host.search import contains
from fatpack.formats.source import Extent

if TYPE_CHECKING:
    from fatpack.formats.device.code_object import CodeObject
    from fatpack.formats.pe.reader import PeFile

# Loading a pointer, storing through it and ending take 20 bytes. An empty kernel has up to 28 on
# targets that need a prologue, so sizes between these two say nothing.
LARGEST_STUB, LARGEST_EMPTY_KERNEL = 12, 32
_GGML = "it contains ggml, which picks launch shapes by the GPU's name"
INSTANCE = "target_arch"  # In the name of each kernel that rocPRIM builds for one GPU.
_SHOWN_GPU_NAMES = 4
_KNOWN_TO_DISPATCH = re.compile(r"(?:ggml|rocblas|hipblaslt|hipsparselt)(?=[^/]*$)", re.IGNORECASE)


class Level(StrEnum):
    NONE = "none"
    ADVISED = "advised"
    REQUIRED = "required"


@dataclass(frozen=True)
class Rating:
    """How much the host code needs to see the donor's name. Each reason is a clause about the library."""

    level: Level
    reasons: tuple[str, ...] = ()

    @property
    def is_ggml(self) -> bool:
        return _GGML in self.reasons


def rate(host: HostElf | PeFile, fatbins: Iterable[Iterable[CodeObject]]) -> Rating:
    """`fatbins` is read only if the library asks for the GPU's properties, and only up to the first proof."""
    tables, queries = _queries(host)
    if tables is None or not queries:
        return Rating(Level.NONE)
    if device_queries.has_ggml(tables):
        return Rating(Level.REQUIRED, (_GGML,))
    if reasons := _signs(fatbins):
        return Rating(Level.REQUIRED, reasons)
    hint = next(_hints(tables, queries), None)
    return Rating(Level.ADVISED, (hint,)) if hint else Rating(Level.NONE)


def rate_unlinked(content: Extent, fatbins: Iterable[Iterable[CodeObject]]) -> Rating:
    """An object or an archive, as a whole: one member may ask for the name, and another hold the kernels."""
    if any(contains(content, prefix) for prefix in device_queries.GGML_PREFIXES):
        return Rating(Level.REQUIRED, (_GGML,))
    if not contains(content, device_queries.QUERY):
        return Rating(Level.NONE)
    if contains(
        content, INSTANCE.encode()
    ):  # Its kernels may be bitcode, where only their names can be seen.
        return Rating(Level.REQUIRED, ("it has a kernel instance for each GPU (target_arch)",))
    if reasons := _signs(fatbins):
        return Rating(Level.REQUIRED, reasons)
    return Rating(Level.ADVISED, ("it asks for the GPU's properties, and is not linked yet",))


def rate_absent(name: str, fatbins: Iterable[Iterable[CodeObject]]) -> Rating:
    """A library of which there are only its name and the kernels in its kpack archives."""
    if known := _KNOWN_TO_DISPATCH.search(name):
        return Rating(Level.REQUIRED, (f"it is {known[0]}, which chooses kernels by the GPU's name",))
    if reasons := _signs(fatbins):
        return Rating(Level.REQUIRED, reasons)
    return Rating(Level.ADVISED, ("its host code is unknown",))


def reads_name(host: HostElf | PeFile) -> bool:
    """Whether there is a sign of it in the host code. Many ask only for the number of compute units."""
    tables, queries = _queries(host)
    return bool(tables and any(_hints(tables, queries)))


def _queries(host: HostElf | PeFile) -> tuple[device_queries.Tables | None, list[device_queries.Query]]:
    if isinstance(host, HostElf):
        tables = host.tables if host.registers_hip_code else None
        return tables, device_queries.imported_queries(tables) if tables else []
    from fatpack.formats.pe.queries import imported_queries

    return host.headers, imported_queries(host)


def _signs(fatbins: Iterable[Iterable[CodeObject]]) -> tuple[str, ...]:
    for fatbin in fatbins:
        images = list(fatbin)
        signs = (_instance_for_one_gpu(images), _partial_stub(images), _differing_workgroup(images))
        if reasons := tuple(filter(None, signs)):
            return reasons
    return ()


def _hints(tables: device_queries.Tables, queries: Sequence[device_queries.Query]) -> Iterator[str]:
    """The cheapest first."""
    if names := [name for name in device_queries.gpu_names(tables) if name.startswith("gfx")]:
        more = ", ..." if len(names) > _SHOWN_GPU_NAMES else ""
        yield f"its host data names GPUs ({', '.join(names[:_SHOWN_GPU_NAMES])}{more})"
    for query in queries:
        if query.calls is None:
            yield f"it calls {query.name}, and fatpack cannot tell which properties it reads"
            continue
        for call in query.calls:
            if call.field_read:
                yield f"its host code reads {call.field_read} after calling {query.name}"
            elif call.is_kept:
                yield f"it keeps what {query.name} returns, so any of its code may read the GPU's name"


def _instance_for_one_gpu(images: Sequence[CodeObject]) -> str | None:
    names = (kernel.name for image in images for kernel in image.kernel_metadata)
    name = next((name for name in names if INSTANCE in name), None)
    return name and f"it has a kernel instance for each GPU (target_arch), such as '{short_name(name)}'"


def _differing_workgroup(images: Sequence[CodeObject]) -> str | None:
    first_seen: dict[str, tuple[int, CodeObject]] = {}
    for image in images:
        for kernel in image.kernel_metadata:
            size, other = first_seen.setdefault(kernel.name, (kernel.max_workgroup_size, image))
            if size != kernel.max_workgroup_size:
                return (
                    f"kernel '{short_name(kernel.name)}' takes workgroups of up to {size} on {other.target} "
                    f"and {kernel.max_workgroup_size} on {image.target}"
                )
    return None


def _partial_stub(images: Sequence[CodeObject]) -> str | None:
    stubs = [image.exported_functions(LARGEST_STUB) for image in images]
    stub_on = {name: image for image, names in zip(images, stubs, strict=True) for name in names}
    for image, names in zip(images, stubs, strict=True):
        for kernel in image.kernels if len(names) < len(stub_on) else ():
            if kernel.name in stub_on and kernel.code_size > LARGEST_EMPTY_KERNEL:
                empty = stub_on[kernel.name].target
                return f"kernel '{short_name(kernel.name)}' is empty on {empty} but not on {image.target}"
    return None
