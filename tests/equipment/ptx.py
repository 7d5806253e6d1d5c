"""Compile one PTX module for an AMD GPU, without a bundle around it."""

from fatpack.core.model import Method, Waiver
from fatpack.core.target import Target
from fatpack.formats.source import Source
from fatpack.recompile.build import build
from fatpack.recompile.recipe import Ir, Recipe


def compile_ptx(text, target="gfx1100", partial=False):
    donor = Source.of_bytes("k.ptx", text.encode() if isinstance(text, str) else text)
    waivers = frozenset([Waiver.PARTIAL] if partial else [])
    return build(
        Recipe(Method.RECOMPILE, Target("sm_90"), Target.from_id(target), True, waivers, Ir.PTX), donor
    )
