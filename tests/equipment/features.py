"""The subtarget features that LLVM 22 gives each AMD processor."""

from functools import cache
from pathlib import Path

from tests.equipment import judges, llvm_programs


def features_of(processor: str) -> frozenset[str]:
    """Implied features are included, and so is the default wave size. An unknown name is a KeyError."""
    return _table()[processor]


@cache
def _table():
    program = llvm_programs.build(Path(__file__).with_suffix(".cpp"), ["amdgpudesc"])
    rows = map(str.split, judges.run(str(program)).splitlines())
    return {processor: frozenset(features) for processor, *features in rows}
