"""Change the requirements in a wheel's METADATA, and leave every other byte of it."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping

from fatpack.formats.archives.package import Pin

_REQUIREMENT = re.compile(
    rb"^(?P<head>Requires-Dist:[ \t]*(?P<name>[\w.-]+)[ \t]*)(?:\[(?P<extras>[^]\r\n]*)\])?"
    rb"(?P<rest>.*(?:\n[ \t].*)*\n?)",
    re.MULTILINE | re.IGNORECASE,
)
_END_OF_FIELDS = re.compile(rb"(?<=\n)\r?\n|\Z")
# ==1.0 takes any local version of 1.0. With a label, or a third sign, it takes only the one.
_PIN = re.compile(
    rb"^(Requires-Dist:[ \t]*(?P<name>[\w.-]+)[^;\n]*?(?:===[ \t]*|==[ \t]*(?=[\w.!-]+\+)))"
    rb"(?P<version>[\w.!+-]+)",
    re.MULTILINE | re.IGNORECASE,
)


def normalised(project: str) -> str:
    return re.sub(r"[-_.]+", "-", project.lower())


def pins_in(metadata: bytes) -> list[Pin]:
    return list(map(_pin, _PIN.finditer(metadata, 0, _end_of_fields(metadata))))


def repinned(metadata: bytes, moves: Mapping[Pin, str]) -> bytes:
    end = _end_of_fields(metadata)
    fields = _PIN.sub(lambda it: it[1] + moves.get(pin := _pin(it), pin[1]).encode(), metadata[:end])
    return fields + metadata[end:]


def _pin(match: re.Match[bytes]) -> Pin:
    return normalised(match["name"].decode()), match["version"].decode()


def _end_of_fields(metadata: bytes) -> int:
    return next(_END_OF_FIELDS.finditer(metadata)).start()


def without_requirements(
    metadata: bytes, projects: re.Pattern[str], extras: Collection[str]
) -> tuple[bytes, list[str]]:
    """With what was taken out. `extras` are such as `project[extra]`; a project goes with its last one."""
    dropped: list[str] = []

    def edited(line: re.Match[bytes]) -> bytes:
        name = normalised(line["name"].decode())
        if projects.fullmatch(name):
            dropped.append(name)
            return b""
        named = (line["extras"] or b"").decode("ascii", "replace").replace(",", " ").split()
        gone = [it for it in named if f"{name}[{it.lower()}]" in extras]
        dropped.extend(f"{name}[{it}]" for it in gone)
        if not gone:
            return line[0]
        kept = ",".join(it for it in named if it not in gone).encode()
        return b"%b[%b]%b" % (line["head"], kept, line["rest"]) if kept else b""

    end = _end_of_fields(metadata)
    return _REQUIREMENT.sub(edited, metadata[:end]) + metadata[end:], list(dict.fromkeys(dropped))
