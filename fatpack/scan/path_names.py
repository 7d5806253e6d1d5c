"""The name of a GPU in the path of a kernel file, and the same path for another GPU."""

from __future__ import annotations

import re

from fatpack.core.frozen import frozen
from fatpack.core.target import Target, Vendor

_NAME = re.compile(
    r"(?P<processor>gfx\d{1,2}(?:[-_]\d)?[-_]generic|gfx\d{1,2}[0-9a-f]{2}"
    r"|(?<![a-z])(?P<prefix>(?:sm|compute)[-_]?)\d{2,3}[af]?)"
    r"(?P<settings>(?:[-_:.]?(?:sramecc|xnack)[+-])*)(?![0-9A-Za-z])"
)
_SETTING = re.compile(r"([-_:.]?)(sramecc|xnack)([+-])")
_PROCESSOR, _SETTINGS = "\0p", "\0s"  # They mark places, since no path has a NUL.


@frozen
class PathName:
    template: str
    gpu: Target
    prefix: str  # How an NVIDIA GPU's name starts.
    separators: tuple[tuple[str, str], ...]  # Each setting that it spells, and what comes before that.
    folder: str | None  # The outermost that is named for the GPU.

    @property
    def pattern(self) -> str:
        return self.template.replace(_PROCESSOR, "*").replace(_SETTINGS, "")

    def path_for(self, target: Target) -> str:
        """With those of the target's settings that this name spells."""
        processor, features = target.processor, target.features
        if target.vendor is Vendor.NVIDIA:
            processor = f"{self.prefix}{target.sm[0]}{target.sm[1] if self.gpu.sm[1] else ''}"
        settings = (f"{before}{it}{'-+'[features[it]]}" for it, before in self.separators if it in features)
        return self.template.replace(_PROCESSOR, processor).replace(_SETTINGS, "".join(settings))

    def is_for(self, gpu: Target) -> bool:
        """As elsewhere, xnack is off unless it is asked for."""
        if self.gpu.vendor is Vendor.NVIDIA:
            return gpu.vendor is Vendor.NVIDIA and self.gpu.sm[0] == gpu.sm[0]
        is_unasked = self.gpu.xnack and not gpu.xnack
        return self.gpu.processor == gpu.processor and self.gpu.agrees_with(gpu) and not is_unasked


def name_in(path: str) -> PathName | None:
    """The last one. A folder before it goes with it only if that has no other name than the GPU's."""
    match = max(_NAME.finditer(path), key=re.Match.start, default=None)
    if match is None:
        return None
    spelled, prefix, settings = match["processor"], match["prefix"] or "", _SETTING.findall(match["settings"])
    processor = f"sm_{spelled.removeprefix(prefix)}" if prefix else spelled.replace("_", "-")
    gpu = Target(processor, **{name: sign == "+" for _, name, sign in settings})
    *folders, start = path[: match.start()].split("/")
    marks = {match[0]: _PROCESSOR + _SETTINGS, spelled: _PROCESSOR}
    parts = [marks.get(it, it) for it in folders]
    parts += f"{start}{_PROCESSOR}{_SETTINGS}{path[match.end() :]}".split("/")
    depth = next((depth for depth, part in enumerate(parts[:-1], 1) if _PROCESSOR in part), None)
    folder = "/".join(path.split("/")[:depth]) if depth else None
    return PathName("/".join(parts), gpu, prefix, tuple((name, it) for it, name, _ in settings), folder)
