"""Whose IR suits a GPU. The preprocessor has run, so each donor's IR has its own GPU's assumptions."""

from __future__ import annotations

from collections.abc import Iterable

from fatpack.core.gpus import processors
from fatpack.core.target import Target

_FIRST_WITH_WAVE32 = 10


def native_wave_size(processor: str) -> int:
    """What the host is told when it asks the GPU."""
    return 32 if _major(processor) >= _FIRST_WITH_WAVE32 else 64


def why_not_compiled_for(wanted: Target) -> str | None:
    if processors()[wanted.processor].is_generic:
        return "fatpack makes no generic code; name the GPU itself"
    if not processors()[wanted.processor].is_known_to_llvm:
        return f"{wanted.processor} is newer than the LLVM 22 that fatpack compiles with"
    return None


def misfit(donor: Target, wanted: Target) -> str | None:
    if donor.processor not in processors():
        return "fatpack does not know what its IR assumes"
    if reason := why_not_compiled_for(wanted):
        return reason
    assumed, actual = native_wave_size(donor.processor), native_wave_size(wanted.processor)
    if assumed != actual:
        return f"its IR has a warpSize of {assumed} built in, and the host would be told {actual}"
    return None


def nearest_first(donors: Iterable[Target], wanted: Target) -> list[Target]:
    """The same generation, then older ones, whose code asks for less, then newer ones. SPIR-V comes last."""
    known = processors()
    goal = known[wanted.processor]

    def distance(donor: Target) -> tuple[object, ...]:
        if donor.processor not in known:
            return (True,)
        gap = _major(goal.name) - _major(donor.processor)
        is_other = known[donor.processor].generation != goal.generation
        return False, is_other, gap < 0, abs(gap), str(donor)

    return sorted(donors, key=distance)


def _major(processor: str) -> int:
    return int(processors()[processor].generation.removeprefix("gfx").partition(".")[0])
