"""Find the fat binaries of a Windows DLL or program."""

from __future__ import annotations

from fatpack.formats.fatbin import objects
from fatpack.formats.host.hidden import REGISTER
from fatpack.formats.host.search import contains
from fatpack.formats.host.wrappers import WRAPPER_SIGNATURE
from fatpack.formats.pe.headers import read_headers
from fatpack.formats.pe.reader import read_pe
from fatpack.formats.source import Source
from fatpack.scan.host import own_carrier, read_sections
from fatpack.scan.model import FileKind, ScannedFile


def scan_pe(source: Source) -> ScannedFile | None:
    headers = read_headers(source)
    if headers is None:
        return None
    image = read_pe(headers)
    fatbins, carrier = read_sections(image.sections)
    carrier = carrier if image.sections else own_carrier(headers)
    for data in () if fatbins or image.marker else image.host_data:
        if contains(data, WRAPPER_SIGNATURE) and any(contains(it, REGISTER) for it in image.host_data):
            problem = "HIP code is registered, and has no section of its own"
            raise source.error(data.offset, problem, "unsupported")
    if embedded := objects.embedded_code_objects(source, image.host_data):
        fatbins.append(embedded)
    return ScannedFile(source, FileKind.PE, tuple(fatbins), carrier, pe=image)
