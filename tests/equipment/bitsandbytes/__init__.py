"""bitsandbytes in the emulator: its code objects, seeded launches of every kernel, and their answers."""

from tests.equipment.bitsandbytes.builds import BUILD, NEWEST_BUILD, images, kernels
from tests.equipment.bitsandbytes.cases import Variant
from tests.equipment.bitsandbytes.runs import Run, assert_matches_numpy, case_for, coverage, run

__all__ = [
    "BUILD",
    "NEWEST_BUILD",
    "Run",
    "Variant",
    "assert_matches_numpy",
    "case_for",
    "coverage",
    "images",
    "kernels",
    "run",
]
