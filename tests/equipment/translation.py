"""Translate one code object, without a bundle or a host file around it."""

from fatpack.core.model import Method, Waiver
from fatpack.core.target import Target
from fatpack.formats.device.code_object import read_code_object
from fatpack.formats.source import Source
from fatpack.recompile.build import build
from fatpack.recompile.recipe import Recipe


def translation_product(image, target="gfx1100", partial=False):
    donor = Source.of_bytes("the donor", image)
    waivers = frozenset([Waiver.PARTIAL] if partial else [])
    recipe = Recipe(Method.TRANSLATE, read_code_object(donor).target, Target.from_id(target), True, waivers)
    return build(recipe, donor)


def translate(image, target="gfx1100"):
    return translation_product(image, target).image
