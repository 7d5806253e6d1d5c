"""The properties in which the modelled GPUs differ."""

import re
from dataclasses import dataclass

from tests.equipment.emulator.errors import Unsupported


@dataclass(frozen=True)
class Machine:
    """What decides how bytes decode and behave."""

    target: str
    lanes: int
    sramecc: bool = False
    xnack: bool = False

    @classmethod
    def of(cls, target_id, lanes):
        """A feature is on only if it is named so, as in gfx906:sramecc+."""
        target, *features = target_id.split(":")
        return cls(target, lanes, "sramecc+" in features, "xnack+" in features)

    def __post_init__(self):
        if not re.fullmatch(r"gfx(80[23]|90[02469ac]|942|1[01]\d\w|120\d)", self.target):
            raise Unsupported(f"{self.target} is not modelled")

    @property
    def generation(self):
        return int(self.target[3:-2])

    @property
    def is_gcn(self):
        return self.generation < 10

    @property
    def has_agprs(self):
        return self.target in ("gfx90a", "gfx942")

    @property
    def sets_up_scratch(self):
        return self.generation >= 11 or self.target == "gfx942"

    @property
    def packs_work_item_ids(self):
        return self.generation >= 11 or self.has_agprs

    @property
    def has_global_wave_sync(self):
        """HIP sets it up only on these. On the others a grid's barrier is a counter in memory."""
        return self.generation <= 10 and self.target != "gfx942"

    @property
    def has_wide_flat_scratch(self):
        """Otherwise a flat access does not step over the other lanes' words, which lie between its own."""
        return self.generation >= 9

    @property
    def permutes_whole_wave(self):
        """gfx10 and gfx11 permute each half of a wave of 64 by itself."""
        return self.generation not in (10, 11)
