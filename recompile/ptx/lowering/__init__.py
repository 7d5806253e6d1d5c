"""The meaning of each instruction, by family. A modifier that its lowering does not take is refused."""

from __future__ import annotations

import re

from fatpack.recompile.ptx import meetings
from fatpack.recompile.ptx.errors import UnsupportedError
from fatpack.recompile.ptx.lowering import (
    approximations,
    async_copies,
    atomics,
    barriers,
    bits,
    calls,
    comparisons,
    control,
    conversions,
    floats,
    integers,
    matrices,
    memory,
    moves,
    warps,
)
from fatpack.recompile.ptx.site import Site

_ANY_TYPE = {
    opcode: lowering
    for family in (
        approximations,
        async_copies,
        atomics,
        barriers,
        bits,
        calls,
        comparisons,
        control,
        conversions,
        integers,
        matrices,
        memory,
        moves,
        warps,
    )
    for opcode, lowering in family.LOWERINGS.items()
}
_FAMILIES = {
    r"wgmma|tcgen05": "the tensor-core instructions of sm_90a and sm_100a",
    r"tex|tld4|txq|su(ld|st|red|q)|istypep": "texture instructions",
    r"mbarrier": "barriers in memory",
    r"tensormap": "tensor maps",
}


def lower(site: Site) -> None:
    lowering = (floats.LOWERINGS.get(site.opcode) if site.is_on_floats else None) or _ANY_TYPE.get(
        site.opcode
    )
    if lowering is None:
        family = next(
            (name for pattern, name in _FAMILIES.items() if re.fullmatch(pattern, site.opcode)), None
        )
        raise UnsupportedError(f"{family} have no translation" if family else "it has no translation")
    site.frame.sources[site.builder.block].append(site.instruction)
    meetings.note(site)
    lowering(site)
    if site.modifiers:
        raise UnsupportedError(f".{site.modifiers[0]} has no translation")
