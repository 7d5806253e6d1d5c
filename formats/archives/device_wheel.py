"""AMD's device wheels, such as rocm-sdk-device-gfx1100. Each lays one GPU's files over its host wheel's."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace

from fatpack.formats import streams
from fatpack.formats.archives.package import Pin
from fatpack.formats.archives.requirements import repinned
from fatpack.formats.archives.wheel import Wheel
from fatpack.formats.patchwork import Patchwork

_GPU = re.compile(r"(?<=[-_.])gfx[0-9a-z]+(?:[-_.](?:\d+|generic))*$", re.IGNORECASE)  # It ends the name.
_REQUIREMENT = re.compile(r"(Requires-Dist:\s*)([\w.-]+)", re.IGNORECASE)
_KEPT = re.compile(r"METADATA|WHEEL|RECORD|top_level\.txt|licenses/.*|(LICEN[CS]E|COPYING|NOTICE).*")


def gpu_of(wheel: Wheel) -> str | None:
    """Or the family of GPUs, as its name spells it."""
    match = _GPU.search(_project(wheel))
    return match[0].lower() if match else None


def file_name_for(name: str, wheel: Wheel, gpu: str) -> str | None:
    """For a new GPU's wheel, if `name` is that one's or the donor's."""
    project, dash, rest = name.partition("-")
    new = _GPU.sub(gpu, _project(wheel))
    return new + dash + rest if project.lower() in (_project(wheel).lower(), new.lower()) else None


def blank_for(wheel: Wheel, gpu: str, needed_version: str | None, pins: Mapping[Pin, str]) -> Wheel:
    """A wheel for `gpu` with nothing but metadata. It requires that version of the donor's, if any."""
    project = _project(wheel)
    dist_info = _GPU.sub(gpu, project) + wheel.dist_info.removeprefix(project)
    members = {
        (new := dist_info + name.removeprefix(wheel.dist_info)): replace(member, name=new)
        for name, member in wheel.members.items()
        if name.startswith(f"{wheel.dist_info}/") and _KEPT.fullmatch(name.partition("/")[2])
    }
    text = Patchwork.of(_metadata(wheel, gpu, needed_version, pins).encode("utf-8", "surrogateescape"))
    name = f"{dist_info}/METADATA"
    codec = members[name].codec
    stored = wheel.spool.keep_all(streams.compress(text, codec, 1)) if codec else text
    return Wheel(
        wheel.source, wheel.spool, members | {name: members[name].holding(text, stored)}, b"", dist_info
    )


def _project(wheel: Wheel) -> str:
    return wheel.dist_info.partition("-")[0]


def _metadata(wheel: Wheel, gpu: str, needed_version: str | None, pins: Mapping[Pin, str]) -> str:
    """The donor's headers. A requirement on another of its GPU's wheels becomes one on the new GPU's."""
    text = repinned(wheel.metadata(), pins).decode("utf-8", "surrogateescape").replace("\r\n", "\n")
    headers, donor = [], gpu_of(wheel)
    for header in re.split(r"\n(?![ \t])", text.partition("\n\n")[0].rstrip("\n")):
        field, _, value = header.partition(":")
        if field.lower() == "name":
            headers.append(f"Name: {_GPU.sub(gpu, value.strip())}")
        elif (match := _REQUIREMENT.match(header)) and (own := _GPU.search(match[2])) and own[0] == donor:
            headers.append(match[1] + _GPU.sub(gpu, match[2]) + header[match.end() :])
        elif field.lower() != "summary":
            headers.append(header)
    headers.append(f"Summary: Kernels for {gpu}, which fatpack made from those for {donor}")
    if needed_version:
        headers.append(f"Requires-Dist: {wheel.project}=={needed_version}")
    return "\n".join(headers) + "\n"
