"""The names of bundle entries: `<offload kind>-<triple>-<target ID>`, in each of clang's spellings."""

from __future__ import annotations

import re
from functools import lru_cache

from fatpack.core.target import Target
from fatpack.formats.fatbin.model import Label

HOST_ID = "host-x86_64-unknown-linux-gnu-"

_HIP_KINDS = ("hip", "hipv4", "hcc")
_AMDHSA = "amdgcn-amd-amdhsa"
# The triple's fourth field is empty, "unknown", or left out together with its dash.
_DEVICE_ID = re.compile(r"([^-]*)-([^-]*-[^-]*-[^-]*)(?:-unknown-|--|-)(.+)", re.DOTALL)


def device_id(target: Target) -> str:
    return f"hipv4-{_AMDHSA}--{target}"


def id_like(donor_id: str, target: Target) -> str:
    """The donor's id with another target: the linker that asks for it knows only its own spelling."""
    return donor_id.removesuffix(read_label(donor_id).name) + str(target)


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
