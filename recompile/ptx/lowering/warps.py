"""Operations across a warp, which is a wave of 32. Its lanes run in step, so none has to be waited for."""

from __future__ import annotations

from collections.abc import Iterator

from fatpack.recompile.ptx.builder import Builder, Value, number
from fatpack.recompile.ptx.constants import WARP_SIZE
from fatpack.recompile.ptx.site import Site
from fatpack.recompile.ptx.special import lane
from fatpack.recompile.ptx.syntax import Operand
from fatpack.recompile.ptx.types import PRED, U32

_LANE_BITS = WARP_SIZE - 1


def _with_members(site: Site, count: int) -> tuple[tuple[Operand, ...], Value]:
    """The other operands, and the lanes that take part. The forms without `.sync` name none."""
    site.frame.need_warps()
    operands = site.operands(count + bool(site.take("sync")))
    members = site.frame.ballot(number("i1", 1))
    for mask in site.read_all(operands[count:], U32):
        members = site.builder.binary("and", members, mask)
    return operands[:count], members


def _write_both(site: Site, results: Operand, value: Value, flag: Value) -> None:
    for result, each in zip(site.elements(results), (value, flag), strict=False):
        site.write(result, each)


def _shuffle(site: Site) -> None:
    builder, type, mode = site.builder, site.type("b", (32,)), site.need("up", "down", "bfly", "idx")
    site.frame.need_warps()
    results, *operands = site.operands(4 + bool(site.take("sync")))
    value, distance, limits = site.read_all(operands[:3], type)
    distance = builder.binary("and", distance, _LANE_BITS)
    if (
        mode in ("idx", "bfly") and operands[2] == _LANE_BITS
    ):  # The usual case, in which any lane is in range.
        source = distance if mode == "idx" else builder.binary("xor", lane(site.frame), distance)
        is_valid = number("i1", 1)
    else:
        source, is_valid = _source_lane(builder, mode, lane(site.frame), distance, limits)
    address = builder.binary("shl", source, 2)
    _write_both(site, results, builder.apply("amdgcn.ds.bpermute", address, value), is_valid)


def _source_lane(
    builder: Builder, mode: str, own: Value, distance: Value, limits: Value
) -> tuple[Value, Value]:
    """And whether the one that was asked for is in range."""
    segment = builder.binary("lshr", limits, 8)
    first, inside = (
        builder.binary("and", own, segment),
        builder.binary("and", builder.invert(segment), _LANE_BITS),
    )
    last = builder.binary("or", first, builder.binary("and", limits, inside))
    if mode == "idx":
        source = builder.binary("or", first, builder.binary("and", distance, inside))
    else:
        source = builder.binary({"up": "sub", "down": "add", "bfly": "xor"}[mode], own, distance)
    is_valid = builder.compare("sge" if mode == "up" else "sle", source, last)
    return builder.select(is_valid, source, own), is_valid


def _vote(site: Site) -> None:
    builder, mode = site.builder, site.need("all", "any", "uni", "ballot")
    (result, vote), members = _with_members(site, 2)
    ayes = builder.binary("and", site.frame.ballot(site.read(vote, PRED)), members)
    everyone, anyone = builder.compare("eq", ayes, members), builder.compare("ne", ayes, 0)
    is_uniform = builder.binary("or", everyone, builder.invert(anyone))
    site.write(result, {"all": everyone, "any": anyone, "uni": is_uniform, "ballot": ayes}[mode])


def _active_mask(site: Site) -> None:
    (result,), members = _with_members(site, 1)
    site.write(result, members)


def _elect(site: Site) -> None:
    (results,), members = _with_members(site, 1)
    leader = site.builder.apply("cttz", members, number("i1", 0))
    _write_both(site, results, leader, site.builder.compare("eq", leader, lane(site.frame)))


def _each_lane(builder: Builder, value: Value) -> Iterator[tuple[int, Value]]:
    """A lane that takes no part gives anything."""
    for at in range(WARP_SIZE):
        found = builder.intrinsic("amdgcn.readlane", value.type, value, number("i32", at))
        yield at, builder.make(value.type, f"freeze {found}")


def _match(site: Site) -> None:
    builder, type, mode = site.builder, site.type("b", (32, 64)), site.need("any", "all")
    (results, a), members = _with_members(site, 2)
    value, equal = site.read(a, type), number("i32", 0)
    for at, other in _each_lane(builder, value):
        equal = builder.binary(
            "or", builder.select(builder.compare("eq", other, value), number("i32", 1 << at), 0), equal
        )
    equal = builder.binary("and", equal, members)
    agree = builder.compare("eq", equal, members)
    _write_both(site, results, equal if mode == "any" else builder.select(agree, members, 0), agree)


def _reduce(site: Site) -> None:
    builder, type = site.builder, site.type("bus", (32,))
    operation = site.need("add", "min", "max", "and", "or", "xor")
    (result, a), members = _with_members(site, 2)
    value = site.read(a, type)
    total = number("i32", 0) if operation in ("add", "xor") else value
    for at, other in _each_lane(builder, value):
        if operation in ("min", "max"):
            combined = builder.apply(f"{'s' if type.is_signed else 'u'}{operation}", total, other)
        else:
            combined = builder.binary(operation, total, other)
        total = builder.select(
            builder.compare("ne", builder.binary("and", members, 1 << at), 0), combined, total
        )
    site.write(result, total)


LOWERINGS = {
    "shfl": _shuffle,
    "vote": _vote,
    "activemask": _active_mask,
    "elect": _elect,
    "match": _match,
    "redux": _reduce,
}
