"""Host ELF files: find the HIP fat binary, and lay the file out around a new one."""

from fatpack.formats.host.layout import HostLayout, plan_rewrite
from fatpack.formats.host.reader import HostElf, read_host

__all__ = ["HostElf", "HostLayout", "plan_rewrite", "read_host"]
