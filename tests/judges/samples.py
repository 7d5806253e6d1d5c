"""Code for calibrating the judges: vendors' builds."""

from fatpack.formats.fatbin.hip import read_fatbins
from fatpack.formats.host.reader import read_host
from fatpack.formats.source import FileSource


def vendor_images(library, target):
    with open(library, "rb") as stream:
        for fatbin in read_fatbins(read_host(FileSource(library.name, stream)).fatbin):
            for image in fatbin.images:
                if image.label.name == target:
                    yield b"".join(fatbin.open().extent(image.entry).chunks())
