"""Take requirements out of a wheel's METADATA, and leave every other byte of it."""

from __future__ import annotations

import re
from collections.abc import Collection

_REQUIREMENT = re.compile(
    rb"^(?P<head>Requires-Dist:[ \t]*(?P<name>[\w.-]+)[ \t]*)(?:\[(?P<extras>[^]\r\n]*)\])?"
    rb"(?P<rest>.*(?:\n[ \t].*)*\n?)",
    re.MULTILINE | re.IGNORECASE,
)
_END_OF_FIELDS = re.compile(rb"(?<=\n)\r?\n|\Z")


def without_requirements(
    metadata: bytes, projects: re.Pattern[str], extras: Collection[str]
) -> tuple[bytes, list[str]]:
    """With what was taken out. `extras` are such as `project[extra]`; a project goes with its last one."""
    dropped: list[str] = []

    def edited(line: re.Match[bytes]) -> bytes:
        name = re.sub(r"[-_.]+", "-", line["name"].decode().lower())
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

    end = next(_END_OF_FIELDS.finditer(metadata)).start()
    return _REQUIREMENT.sub(edited, metadata[:end]) + metadata[end:], list(dict.fromkeys(dropped))
