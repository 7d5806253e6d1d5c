"""The properties in which the modelled GPUs differ."""

import re
from dataclasses import dataclass

from tests.equipment.emulator.errors import Unsupported


@dataclass(frozen=True)
class Machine:
    """What decides how bytes decode and behave."""

    target: str
    lanes: int

    def __post_init__(self):
        if not re.fullmatch(r"gfx(80[23]|90[02469ac]|1[01]\d\w|120\d)", self.target):
            raise Unsupported(f"{self.target} is not modelled")

    @property
    def generation(self):
        return int(self.target[3:-2])

    @property
    def is_gcn(self):
        return self.generation < 10

    @property
    def sets_up_scratch(self):
        return self.generation >= 11

    @property
    def packs_work_item_ids(self):
        return self.generation >= 11 or self.target == "gfx90a"

    @property
    def permutes_whole_wave(self):
        """gfx10 and gfx11 permute each half of a wave of 64 by itself."""
        return self.generation not in (10, 11)
