"""Tell a file's kind, and find the fat binaries of one that is no host ELF file."""

from __future__ import annotations

from fatpack.core.target import Target
from fatpack.formats import elf, kpack
from fatpack.formats.device import ptx
from fatpack.formats.device.code_object import read_code_object
from fatpack.formats.device.cubin import read_cubin
from fatpack.formats.fatbin import bundle, cuda, hip, objects
from fatpack.formats.fatbin.entry_id import device_id
from fatpack.formats.fatbin.model import MANIFEST_ID, Entry, Fatbin, Format, ImageKind
from fatpack.formats.host.reader import read_host
from fatpack.formats.patchwork import whole
from fatpack.formats.source import Extent, Source
from fatpack.scan import stripped
from fatpack.scan.host import find_carrier, scan_host
from fatpack.scan.model import FileKind, ScannedFile

_FOREIGN_FORMATS = {
    b"!<thin>\n": "a thin archive; name its members, and run ranlib on it afterwards",
    b"MZ": "a DOS or 32-bit Windows file",
    b"BC\xc0\xde": "LLVM bitcode",
    b"\x03\x02\x23\x07": "a SPIR-V module",
}
_READABLE = "fatpack reads ELF and PE files, archives, packages, fat binaries, code objects, cubins and PTX"


def scan(source: Source) -> ScannedFile:
    if file := scan_if_known(source):
        return file
    head = _head(source)
    if not head:
        raise source.error(0, "the file is empty")
    if source.name.removesuffix(")").endswith(kpack.SUFFIX):
        raise source.error(0, "this kpack archive does not start as one does")
    if any(magic.startswith(head) for magic in (bundle.MAGIC, cuda.MAGIC, elf.ELF_MAGIC)):
        raise source.error(source.size, "the file ends inside its header")
    what = next((name for magic, name in _FOREIGN_FORMATS.items() if head.startswith(magic)), None)
    raise source.error(0, f"{_READABLE}, and this is {what or 'none of them'}", "unsupported")


def scan_if_known(source: Source) -> ScannedFile | None:
    head = _head(source)
    if hip.is_bundle(head):
        fatbins = tuple(hip.read_fatbins(whole(source)))
        return ScannedFile(source, FileKind.BUNDLE, fatbins, find_carrier(fatbins))
    if head.startswith(cuda.MAGIC):
        fatbins = tuple(cuda.read_fatbins(whole(source)))
        carrier = find_carrier(fatbins)
        return ScannedFile(
            source, FileKind.CUDA_FATBIN, tuple(it for it in fatbins if it is not carrier), carrier
        )
    if head.startswith(kpack.MAGIC):
        return _scan_kpack(source)
    if elf.is_for(source, elf.EM_AMDGPU):
        return _scan_code_object(source)
    if elf.is_for(source, elf.EM_CUDA):
        return _scan_cubin(source)
    if head.startswith(elf.ELF_MAGIC):
        stripped.check_host(source, head)
        return scan_host(read_host(source))
    if head.startswith(b"MZ"):
        from fatpack.scan.windows import scan_pe

        return scan_pe(source)
    if header := ptx.read_header(source.read(0, min(source.size, ptx.MAX_HEADER_SIZE))):
        return ScannedFile(source, FileKind.PTX, (cuda.describe_lone(source, ImageKind.PTX, header.target),))
    return None


def _head(source: Source) -> bytes:
    return source.read(0, min(source.size, len(bundle.MAGIC)))


def _scan_kpack(source: Source) -> ScannedFile:
    from fatpack.formats.kpack.archive import read_archive

    archive = read_archive(source)
    text = archive.manifest
    carrier = Fatbin(Format.KPACK, text, (Entry(MANIFEST_ID, 0, text.size),), ()) if text else None
    return ScannedFile(source, FileKind.KPACK, (), carrier, kpack=archive)


def _scan_code_object(source: Source) -> ScannedFile:
    image, carrier = objects.without_manifest(source)
    code = read_code_object(image)
    stripped.check_code_object(code)  # It reads both tables, and so notices a file that is cut short.
    fatbin = hip.describe(Extent(source, 0, image.size), (Entry(device_id(code.target), 0, image.size),))
    return ScannedFile(source, FileKind.CODE_OBJECT, (fatbin,), carrier)


def _scan_cubin(source: Source) -> ScannedFile:
    image, carrier = objects.without_manifest(source)
    stripped.check_cubin(cubin := read_cubin(image))
    fatbin = cuda.describe_lone(image, ImageKind.CUBIN, Target(f"sm_{cubin.architecture}"))
    return ScannedFile(source, FileKind.CUBIN, (fatbin,), carrier)
