"""The names of bundle entries: `<offload kind>-<triple>-<target ID>`, in each of clang's spellings."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache

from fatpack.core.target import Target

HOST_ID = "host-x86_64-unknown-linux-gnu-"
# Runtimes skip a kind that they do not know. clang-offload-bundler insists on six fields.
MANIFEST_ID = "fatpack-unknown-unknown-unknown--manifest"

_HIP_KINDS = ("hip", "hipv4", "hcc")
_AMDHSA = "amdgcn-amd-amdhsa"
# The triple's fourth field is empty, "unknown", or left out together with its dash.
_DEVICE_ID = re.compile(r"([^-]*)-([^-]*-[^-]*-[^-]*)(?:-unknown-|--|-)(.+)", re.DOTALL)


@dataclass(frozen=True)
class Label:
    """What an entry's id says about its content."""

    name: str  # The bare target ID as it is spelled, or the whole id if that has none.
    target: Target | None  # The devices for which the HIP runtime picks this entry.


def device_id(target: Target) -> str:
    return f"hipv4-{_AMDHSA}--{target}"


def is_host_id(entry_id: str) -> bool:
    return entry_id.startswith("host-")


@lru_cache(maxsize=1024)
def read_label(entry_id: str) -> Label:
    match = _DEVICE_ID.fullmatch(entry_id)
    if match is None:
        return Label(entry_id, None)
    kind, triple, name = match.groups()
    if kind not in _HIP_KINDS or triple != _AMDHSA:
        return Label(name, None)
    try:
        return Label(name, Target.from_id(name))
    except ValueError:
        return Label(name, None)
