"""Host ELF files: find the fat binaries, and lay the file out around new ones."""

from fatpack.formats.host.layout import HostLayout, plan_rewrite
from fatpack.formats.host.reader import HostElf, read_host

__all__ = ["HostElf", "HostLayout", "plan_rewrite", "read_host"]
