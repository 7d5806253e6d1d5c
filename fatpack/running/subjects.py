"""Each added image, with the donor and the kernels that are to be run."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from fatpack.core.errors import InputError
from fatpack.core.model import Method
from fatpack.core.target import Target, Vendor
from fatpack.execute.trials import Images, pair_key
from fatpack.formats.device.code_object import read_code_object
from fatpack.formats.device.cubin import read_cubin
from fatpack.formats.fatbin.model import Fatbin, Image, ImageKind
from fatpack.formats.source import Extent, Source, sha256
from fatpack.manifests.schema import Change
from fatpack.planning.donors import SPIRV, find_donors
from fatpack.scan.inputs import Input
from fatpack.scan.kernel_sets import is_made
from fatpack.scan.model import ScannedFile

_MOST_UNNAMED = 1 << 16  # The manifest's count is untrusted.
TRAPPED = "the manifest lists it as one that could not be made, and aborts when launched"
_NO_MACHINE_CODE = "it was compiled from {}, so there is no machine code to compare it with"


@dataclass(frozen=True, eq=False)
class Subject:
    """It holds no image, only the way to read both."""

    file: str  # As the report names it.
    fatbin: int
    change: Change
    kernels: tuple[str, ...]  # A kernel whose name cannot be read has an empty one.
    obstacle: str = ""  # Why none of them can be run.
    key: str = ""  # Equal for equal images.
    read: Callable[[], Images] | None = None
    image: Image | None = None  # The added one, if it is in a file.
    unselected: int = 0
    barred: Mapping[str, str] = field(default_factory=dict)  # Why single kernels cannot be run.

    @property
    def runnable(self) -> list[str]:
        return [] if self.obstacle else [name for name in self.kernels if name not in self.barred]


def added_to(input: Input, neighbours: Sequence[Input] = ()) -> Iterator[Subject]:
    """All that its manifests list, whether or not the images still match them.

    A file that fatpack made has its donor in one of `neighbours`.
    """
    first = 0
    for file in input.files:
        for change in file.manifest.changes if file.manifest else ():
            yield _in_file(input.name, first + change.fatbin, file, change, neighbours)
        first += len(file.fatbins)


def just_made(name: str, number: int, change: Change, fatbin: Fatbin, donor: Image, new: Extent) -> Subject:
    return _subject(name, number, change, donor.kind, lambda: (_content(fatbin, donor), new.read()))


def _in_file(
    name: str, number: int, file: ScannedFile, change: Change, neighbours: Sequence[Input]
) -> Subject:
    fatbin = file.fatbins[change.fatbin] if change.fatbin < len(file.fatbins) else None
    added = fatbin.added_image(change.target) if fatbin else None
    if fatbin is None or added is None:
        return Subject(name, number, change, _unnamed(change), "the added image is no longer in the file")
    if is_made(file) and (found := _donor_among(neighbours, change)):
        holder, image = found
        return _subject(
            name,
            number,
            change,
            image.kind,
            lambda: (_content(holder, image), _content(fatbin, added)),
            added,
        )
    donor = _donor_in(file, change.fatbin, change)
    kind = donor.kind if donor else None
    return _subject(name, number, change, kind, partial(_both, fatbin, donor, added), added)


def _donor_in(file: ScannedFile, index: int, change: Change) -> Image | None:
    with suppress(ValueError):
        return find_donors(file, index).images.get(Target.from_id(change.source))
    return None


def _donor_among(inputs: Sequence[Input], change: Change) -> tuple[Fatbin, Image] | None:
    """Its digest tells it from the other kernel files for that GPU."""
    for file in (it.files[0] for it in inputs):
        fatbin, image = file.fatbins[0], _donor_in(file, 0, change)
        if image and sha256(fatbin.open().content(image).chunks()) == change.source_sha256:
            return fatbin, image
    return None


def _subject(
    name: str,
    number: int,
    change: Change,
    donor_kind: ImageKind | None,
    read: Callable[[], tuple[bytes, bytes]],
    image: Image | None = None,
) -> Subject:
    def images() -> Images:
        return Images(*read(), is_recompiled=change.method is Method.RECOMPILE)

    obstacle, kernels, key = _obstacle(change, donor_kind), _unnamed(change), ""
    try:
        both = images()
        kernels = _kernel_names(Source.of_bytes(change.target, both.added), change) or kernels
        key = "" if obstacle else pair_key(both)
    except InputError:
        obstacle = obstacle or "the added image or its donor cannot be read"
    if "" in kernels:
        obstacle = obstacle or "the names of the added image's kernels cannot be read"
    barred = {trap.kernel: TRAPPED for trap in change.trapped}
    return Subject(name, number, change, kernels, obstacle, key, images, image, barred=barred)


def _obstacle(change: Change, donor_kind: ImageKind | None) -> str:
    if _is_nvidia(change.target):
        return "the emulator runs only AMD's code, and this is NVIDIA's"
    if _is_nvidia(change.source):
        return _NO_MACHINE_CODE.format("PTX")
    if change.source == SPIRV.processor:
        return _NO_MACHINE_CODE.format("SPIR-V")
    if donor_kind is None:
        lack = "is no longer in the file, or in one that was named with it"
        return f"the {change.source} code that it was made from {lack}"
    return "" if donor_kind is ImageKind.CODE_OBJECT else "it is bitcode, which runs only once it is linked"


def _is_nvidia(target: str) -> bool:
    with suppress(ValueError):
        return Target.from_id(target).vendor is Vendor.NVIDIA
    return False


def _kernel_names(image: Source, change: Change) -> tuple[str, ...]:
    if _is_nvidia(change.target):
        return read_cubin(image).kernel_names
    symbols = (kernel.symbol for kernel in read_code_object(image).kernel_metadata)
    return tuple(dict.fromkeys(symbol.removesuffix(".kd") for symbol in symbols))


def _unnamed(change: Change) -> tuple[str, ...]:
    return ("",) * min(change.kernels, _MOST_UNNAMED)


def _both(fatbin: Fatbin, donor: Image | None, added: Image) -> tuple[bytes, bytes]:
    contents = fatbin.open()  # Once, since that may decompress it.
    return contents.content(donor).read() if donor else b"", contents.content(added).read()


def _content(fatbin: Fatbin, image: Image) -> bytes:
    return fatbin.open().content(image).read()
