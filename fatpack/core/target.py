"""A target ID: a processor and the feature settings that code for it assumes."""

from __future__ import annotations

import re
from enum import StrEnum

from fatpack.core.frozen import frozen

FEATURES = ("sramecc", "xnack")  # In the order that a target ID lists them.
_TARGET_ID = re.compile(r"([a-z][a-z0-9_]*(?:-[a-z0-9]+)*)((?::(?:sramecc|xnack)[+-])*)")
_SM = re.compile(r"sm_(\d+)([af]?)")


class Vendor(StrEnum):
    AMD = "AMD"
    NVIDIA = "NVIDIA"


@frozen
class Target:
    """A feature that is None is unset: the code runs with it on or off, or the processor lacks it."""

    processor: str
    sramecc: bool | None = None
    xnack: bool | None = None

    @classmethod
    def from_id(cls, text: str) -> Target:
        """Read an exact ID such as `gfx90a:xnack-`, of any processor. Raises ValueError."""
        match = _TARGET_ID.fullmatch(text)
        if match is None:
            raise ValueError(f"{text!r} is not a target ID")
        settings = match[2].split(":")[1:]
        features = {setting[:-1]: setting.endswith("+") for setting in settings}
        if len(features) != len(settings):
            raise ValueError(f"{text!r} sets a feature twice")
        return cls(match[1], **features)

    @property
    def vendor(self) -> Vendor:
        return Vendor.NVIDIA if _SM.fullmatch(self.processor) else Vendor.AMD

    @property
    def sm(self) -> tuple[int, str]:
        """An NVIDIA target's number, and its suffix: `a` for one GPU, `f` for a family, or none."""
        match = _SM.fullmatch(self.processor)
        if match is None:
            raise ValueError(f"{self} is not an NVIDIA target")
        return int(match[1]), match[2]

    @property
    def features(self) -> dict[str, bool]:
        return {name: value for name in FEATURES if (value := getattr(self, name)) is not None}

    @property
    def llvm_features(self) -> list[str]:
        return [f"{'+' if on else '-'}{name}" for name, on in self.features.items()]

    def __str__(self) -> str:
        return self.processor + "".join(f":{name}{'+' if on else '-'}" for name, on in self.features.items())

    def serves(self, other: Target) -> bool:
        """Whether this code loads on every device that `other` describes."""
        return self.processor == other.processor and self.features.items() <= other.features.items()

    def agrees_with(self, other: Target) -> bool:
        """Whether no feature is on in one and off in the other."""
        return all(other.features.get(name, on) == on for name, on in self.features.items())
