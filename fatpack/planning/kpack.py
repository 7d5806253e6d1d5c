"""Which kpack archive takes a new image."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

from fatpack.core.errors import RefusedError
from fatpack.core.target import Target
from fatpack.formats.fatbin.model import Image
from fatpack.scan.kernel_sets import in_the_way
from fatpack.scan.kpack import CODE
from fatpack.scan.kpack.model import Pack, Split
from fatpack.scan.kpack.places import Place, is_asked_for


@dataclass(frozen=True)
class Home:
    pack: Pack  # The archive itself, or the one that a new archive takes after.
    place: Place
    member: str | None = None  # A new archive's path in the package of `pack`, or its name beside a lone one.


def home_of(split: Split, index: int, donor: Image, target: Target) -> Home:
    """A new archive serves all settings of a processor, under the bare name, which Windows can spell too."""
    if not is_asked_for(target):
        problem = (
            f"its donor gives only {target} code, and ROCm 7.14 loads only code for plain {target.processor}"
        )
        raise RefusedError(f"{split.own.name}: {problem}; use a donor without an xnack setting", CODE)
    pack, (key, _) = split.origins[index][donor.entry]
    pattern = next(it for it in split.patterns if it.leads_to(pack.place))
    place = pattern.filled(target.processor)
    if existing := _first_opened(split, target) or next(
        (it for it in split.packs if it.place == place), None
    ):
        name = key, str(target)
        if name in existing.archive.slots and name not in existing.copies:
            problem = f"{existing.input.name} has an entry for {target} that the runtime cannot load"
            raise RefusedError(f"{split.own.name}: {problem}; start from an unedited copy", "shadowed")
        return Home(existing, existing.place)
    member, ending = pack.input.path or pack.file_name, pack.place.path.removeprefix(pattern.before)
    if not member.endswith(ending):
        problem = f"its {target.processor} archive belongs outside {pack.package.name}"
        raise RefusedError(f"{split.own.name}: {problem}; name the folder above it", CODE)
    member = member.removesuffix(ending) + place.path.removeprefix(pattern.before)
    if pack.package.members and in_the_way(pack.package.members, member):
        problem = f"{member} is in the way of its new archive: it is excluded, a link or no kpack archive"
        raise RefusedError(f"{split.own.name}: {problem}", CODE)
    return Home(pack, place, member)


def _first_opened(split: Split, target: Target) -> Pack | None:
    """The loader of ROCm 7.14 looks no further than an archive that lists the target."""
    for name, pattern in product((str(target), target.processor), split.patterns):
        for pack in split.packs:
            if pack.place == pattern.filled(name) and str(target) in pack.archive.targets:
                return pack
    return None
