"""Moves between registers, and conversions of addresses."""

from __future__ import annotations

from fatpack.recompile.ptx.errors import MalformedError
from fatpack.recompile.ptx.lowering.memory import state_space, vector_elements, vector_length
from fatpack.recompile.ptx.site import Site
from fatpack.recompile.ptx.types import GENERIC, LOCAL, SHARED, U64, Type, pointer_type


def _move(site: Site) -> None:
    builder, type, (result, source) = site.builder, site.type(), site.operands(2)
    results, sources = site.elements(result), site.elements(source)
    if (length := vector_length(site)) > 1:
        values = site.read_all(vector_elements(site, source, length), type)
        results = vector_elements(site, result, length)
    elif len(results) == len(sources) == 1:
        values = [site.read(sources[0], type)]
    elif {len(results), len(sources)} not in ({1, 2}, {1, 4}) or type.size < max(len(results), len(sources)):
        raise MalformedError("mov packs or unpacks two or four registers")
    elif len(results) == 1:
        values = [builder.join(site.read_all(sources, Type("b", 8 * type.size // len(sources))))]
    else:
        values = builder.split(site.read(sources[0], type), len(results))
    for each, value in zip(results, values, strict=True):
        site.write(each, value)


def _convert_address(site: Site) -> None:
    """A global, constant or parameter address is the generic one already."""
    builder, type, (result, source) = site.builder, site.type("u", (64,)), site.operands(2)
    is_to_space, space, value = site.take("to"), state_space(site), site.read(source, type)
    if space in (SHARED, LOCAL):
        value = builder.resize(value, 32)
        if not is_to_space:
            pointer = builder.cast("inttoptr", value, pointer_type(space))
            value = builder.cast("ptrtoint", builder.cast("addrspacecast", pointer, "ptr"), "i64")
    site.write(result, builder.resize(value, 64))


def _is_in_space(site: Site) -> None:
    """Constants lie in global memory, so the two cannot be told apart."""
    builder, (result, source) = site.builder, site.operands(2)
    space = site.need("global", "shared", "shared::cta", "local")
    pointer = builder.cast("inttoptr", site.read(source, U64), pointer_type(GENERIC))
    shared, local = (builder.intrinsic(f"amdgcn.is.{it}", "i1", pointer) for it in ("shared", "private"))
    site.write(
        result,
        builder.invert(builder.binary("or", shared, local))
        if space == "global"
        else local
        if space == "local"
        else shared,
    )


LOWERINGS = {"mov": _move, "cvta": _convert_address, "isspacep": _is_in_space}
