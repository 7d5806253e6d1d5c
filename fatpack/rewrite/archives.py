"""The new content of a wheel or a Debian package, and how to check it once it is written."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from fatpack.core.model import Problem
from fatpack.formats.archives import ar, deb, record, wheel, zip
from fatpack.formats.archives.package import MemberEdits
from fatpack.formats.patchwork import Patchwork, whole
from fatpack.formats.source import Source, sha256
from fatpack.formats.streams import Profile
from fatpack.manifests.codec import WHEEL_MANIFEST, encode_wheel_manifest, read_wheel_manifest
from fatpack.manifests.schema import SCHEMA_VERSION, Input, Manifest, WheelInput, WheelManifest
from fatpack.rewrite.results import Rewritten, as_it_is, signature_dropped


@dataclass(frozen=True)
class Repacked:
    new: Rewritten
    warnings: list[Problem]


def wheel_manifest(package: wheel.Wheel) -> WheelManifest | None:
    name = f"{package.dist_info}/{WHEEL_MANIFEST}"
    return read_wheel_manifest(whole(package.open(name))) if name in package.sizes else None


def repack_wheel(
    package: wheel.Wheel, edits: MemberEdits, manifests: Mapping[str, Manifest | None], how: wheel.Repacking
) -> Repacked:
    """`manifests` are those of the changed files."""
    result = wheel.repack(package, _with_manifest(package, edits, manifests, how), how)

    def check(written: Source) -> list[Problem]:
        members = {member.name: member for member in zip.read_archive(written)[0]}
        wrong = [
            it for it, row in result.rows.items() if record.row_for(zip.content(written, members[it])) != row
        ]
        return [*as_it_is(result.content).check(written), *_not_as_packed(written, wrong)]

    warnings = _dropped(package.source, result.signatures)
    if result.stale:
        more = f" and {len(result.stale) - 1} more" if result.stale[1:] else ""
        problem = f"its RECORD did not match {result.stale[0]}{more}; the new one records them as they are"
        warnings.append(Problem("stale-record", f"{package.source.name}: {problem}"))
    return Repacked(Rewritten(result.content, check), warnings)


def repack_deb(package: deb.Deb, edits: MemberEdits, jobs: int | None) -> Repacked:
    result = deb.repack(package, edits, jobs)

    def check(written: Source) -> list[Problem]:
        packed = (member for member in ar.read_members(written) if member.name in result.tars)
        wrong = [
            member.name
            for member in packed
            if sha256(deb.expanded(written, member, Profile())) != sha256(result.tars[member.name].chunks())
        ]
        return [*as_it_is(result.content).check(written), *_not_as_packed(written, wrong)]

    return Repacked(Rewritten(result.content, check), _dropped(package.source, result.signatures))


def _with_manifest(
    package: wheel.Wheel, edits: MemberEdits, changed: Mapping[str, Manifest | None], how: wheel.Repacking
) -> MemberEdits:
    name, old = f"{package.dist_info}/{WHEEL_MANIFEST}", wheel_manifest(package)
    merged = {**(old.files if old else {}), **changed}
    files = {
        package.renamed(path, how.version): it
        for path, it in merged.items()
        if it and path not in edits.removed
    }
    if not files:
        return replace(edits, removed=edits.removed | {name})
    first = old.input if old else WheelInput(_digest(package.source), package.version, {})
    repacked = (*edits.contents, package.record_name, f"{package.dist_info}/METADATA")
    sizes = {it: package.members[it].stored.size for it in repacked if it in package.members}
    sizes = {package.renamed(it, how.version): size for it, size in (sizes | first.stored_sizes).items()}
    manifest = WheelManifest(SCHEMA_VERSION, WheelInput(first.file, first.version, sizes), files)
    contents = {**edits.contents, name: Patchwork.of(encode_wheel_manifest(manifest))}
    models = {**edits.models, **({} if old else {name: f"{package.dist_info}/WHEEL"})}
    return MemberEdits(contents, models, edits.removed)


def _digest(source: Source) -> Input:
    return Input(source.size, sha256(whole(source).chunks()))


def _not_as_packed(written: Source, names: Iterable[str]) -> list[Problem]:
    return [Problem("io", f"{written.name}({name}) does not expand to what was packed") for name in names]


def _dropped(source: Source, signatures: Iterable[str]) -> list[Problem]:
    return [signature_dropped(source.name, signature) for signature in signatures]
