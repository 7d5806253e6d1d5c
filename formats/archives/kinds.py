"""The package formats. Each is a row here, and a module whose `read` returns an `Archive`."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from fatpack.formats.archives.package import Archive
    from fatpack.formats.budget import Budget
    from fatpack.formats.source import Source
    from fatpack.formats.spool import Spool

UNWRITABLE = "unwritable-package"
_HEAD_SIZE = 512
_ZIP, _EMPTY_ZIP = b"PK\x03\x04", b"PK\x05\x06"
_TAR_CHECKSUM = slice(148, 156)
_COMPRESSED = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")
# Each row names one format, compressed in one way.
_TAR_SUFFIXES = (
    (".tar",),
    (".tar.gz", ".tgz"),
    (".tar.bz2", ".tbz2", ".tbz"),
    (".tar.xz", ".txz"),
    (".tar.zst", ".tzst"),
)
_ANY_TAR = tuple(suffix for row in _TAR_SUFFIXES for suffix in row)


class Kind(NamedTuple):
    name: str  # As reports give it.
    module: str
    suffixes: tuple[str, ...]  # The usual one first.
    recognises: Callable[[str, bytes, Source], bool]  # From a file's name, its first bytes and the rest.
    is_general: bool = False  # Such a file is as likely to hold data as software.
    why_unwritable: str | None = None

    def read(self, source: Source, spool: Spool, budget: Budget) -> Archive:
        archive: Archive = import_module(f"{__package__}.{self.module}").read(source, spool, budget)
        return archive


def _zip_named(suffix: str) -> Callable[[str, bytes, Source], bool]:
    return lambda name, head, _: head.startswith(_ZIP) and name.endswith(suffix)


def _is_deb(name: str, head: bytes, _: Source) -> bool:
    """A damaged .deb is still no static archive."""
    return head.startswith(b"!<arch>\n" if name.endswith(".deb") else b"!<arch>\ndebian-binary")


def _is_tar(name: str, head: bytes, source: Source) -> bool:
    if is_tar_header(head) or (head == bytes(_HEAD_SIZE) and name.endswith(".tar")):
        return True
    if not head.startswith(_COMPRESSED):
        return False
    from fatpack.formats.streams import start_of

    return name.lower().endswith(_ANY_TAR) or is_tar_header(start_of(source, _HEAD_SIZE))


def is_tar_header(head: bytes) -> bool:
    """The oldest tars have no magic number, but all have this sum. Its own field counts as blanks."""
    field = head[_TAR_CHECKSUM]
    total = sum(head) - sum(field) + len(field) * ord(" ")
    return len(head) == _HEAD_SIZE and field.strip(b" \0").lstrip(b"0") == b"%o" % total


_REBUILD_RPM = (
    "fatpack cannot write an RPM. Change its files once it is installed, or once it is unpacked with "
    "`rpm2cpio FILE | cpio -idm`; to get an RPM, rebuild it with %fatpack_hook"
)

# The first that recognises a file has it.
KINDS = (
    Kind("wheel", "wheel", (".whl",), _zip_named(".whl")),
    Kind("conda", "conda", (".conda",), _zip_named(".conda")),
    Kind("zip", "release_zip", (".zip",), lambda _, head, __: head.startswith((_ZIP, _EMPTY_ZIP)), True),
    Kind("deb", "deb", (".deb", ".udeb", ".ddeb"), _is_deb),
    Kind("rpm", "rpm", (".rpm",), lambda _, head, __: head[:4] == b"\xed\xab\xee\xdb", False, _REBUILD_RPM),
    Kind("tar", "release_tar", _ANY_TAR, _is_tar, True),
)
SUFFIXES = tuple(suffix for kind in KINDS for suffix in kind.suffixes)


def kind_of(name: str, source: Source) -> Kind | None:
    head = source.read(0, min(source.size, _HEAD_SIZE))
    return next((kind for kind in KINDS if kind.recognises(name, head, source)), None)


def kind_by_suffix(name: str) -> Kind | None:
    return next((it for it in KINDS if name.endswith(it.suffixes)), None) if name.endswith(SUFFIXES) else None


def suffixes_like(name: str) -> tuple[str, ...]:
    """Those that promise the same format and compression as this name's."""
    rows = (*_TAR_SUFFIXES, (".zip", ".whl"), *(kind.suffixes for kind in KINDS))
    return next((row for row in rows if name.endswith(row)), ())
