"""Compile one PTX module for an AMD GPU, without a bundle around it."""

from fatpack.core.model import Method, Waiver
from fatpack.core.target import Target
from fatpack.formats.source import Source
from fatpack.recompile.build import build
from fatpack.recompile.recipe import Ir, Recipe
from tests.equipment import released

_AS_RELEASED = """
import sys
from tests.equipment.ptx import compile_ptx
sys.stdout.buffer.write(compile_ptx(sys.stdin.buffer.read()).image)
"""


def compile_ptx(text, target="gfx1100", partial=False):
    donor = Source.of_bytes("k.ptx", text.encode() if isinstance(text, str) else text)
    waivers = frozenset([Waiver.PARTIAL] if partial else [])
    return build(
        Recipe(Method.RECOMPILE, Target("sm_90"), Target.from_id(target), True, waivers, Ir.PTX), donor
    )


def compile_as_released(text):
    """The image that the released version makes for gfx1100."""
    return released.run(_AS_RELEASED, input=text.encode())
