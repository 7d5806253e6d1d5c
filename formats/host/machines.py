"""What a rewrite must know of each host processor."""

from __future__ import annotations

from fatpack.core.frozen import frozen
from fatpack.formats import elf


@frozen
class Machine:
    name: str
    page_size: int  # The largest that its Linux kernels use.
    relative_relocation: int


MACHINES = {
    elf.EM_X86_64: Machine("x86-64", page_size=0x1000, relative_relocation=8),
    elf.EM_AARCH64: Machine("aarch64", page_size=0x10000, relative_relocation=1027),
    elf.EM_PPC64: Machine("ppc64le", page_size=0x10000, relative_relocation=22),
}
