"""Atomic operations and fences."""

from __future__ import annotations

from fatpack.recompile.ptx.builder import Value
from fatpack.recompile.ptx.denormals import flush, flush_input
from fatpack.recompile.ptx.errors import MalformedError, UnsupportedError
from fatpack.recompile.ptx.lowering.memory import (
    ORDERINGS,
    operands_without_hints,
    state_space,
    sync_scope,
    vector_elements,
    vector_length,
)
from fatpack.recompile.ptx.site import Site
from fatpack.recompile.ptx.types import CONSTANT, F32, GENERIC, LOCAL, SHARED, Type

_ON_INTEGERS = {
    **{it: it for it in ("add", "and", "or", "xor")},
    "exch": "xchg", "inc": "uinc_wrap", "dec": "udec_wrap", "min": "umin", "max": "umax",
}  # fmt: skip
_ON_FAILURE = {"release": "monotonic", "acq_rel": "acquire"}


def _atomic(site: Site) -> None:
    builder, type, length = site.builder, site.type(widths=(16, 32, 64)), vector_length(site)
    operation = site.need("add") if type.is_float else site.need("cas", *_ON_INTEGERS)
    returns = site.opcode == "atom"
    operands = operands_without_hints(site, 2 + returns + (operation == "cas"))
    (pointer, space), sources = site.pointer(operands[returns], state_space(site)), operands[returns + 1 :]
    if space in (CONSTANT, LOCAL):
        raise MalformedError("an atomic operation is on global or shared memory")
    scope, ordering = sync_scope(site), ORDERINGS[site.take(*ORDERINGS) or "relaxed"]
    keeps_denormals, old = site.take("noftz"), []
    for at, source in enumerate(vector_elements(site, sources[-1], length)):
        place, value = builder.offset(pointer, at * type.size), site.read(source, type)
        if operation == "cas":
            old.append(_compare_and_swap(site, place, site.read(sources[0], type), value, scope, ordering)[0])
        elif type == F32 and space != SHARED and not keeps_denormals:
            old.append(_add_flushing(site, place, space, value, scope, ordering))
        else:
            old.append(_modify(site, operation, type, place, value, f"{scope} {ordering}"))
    for result, value in zip(
        vector_elements(site, operands[0], length) if returns else (), old, strict=False
    ):
        site.write(result, value)


def _modify(site: Site, operation: str, type: Type, place: Value, value: Value, ordering: str) -> Value:
    builder = site.builder
    name = (
        "fadd"
        if type.is_float
        else operation
        if type.is_signed and operation in ("min", "max")
        else _ON_INTEGERS[operation]
    )
    if type.kind == "bf" or type == F32:
        site.frame.need_denormals()
    if type.lanes > 1:
        if not type.is_float:
            raise UnsupportedError("it has no translation for this type")
        value = builder.cast("bitcast", value, f"<2 x {type.element.ir}>")
    old = builder.make(value.type, f"atomicrmw {name} {place}, {value}{ordering}, align {type.size}")
    return builder.cast("bitcast", old, type.ir)


def _compare_and_swap(
    site: Site, place: Value, expected: Value, new: Value, scope: str, ordering: str
) -> tuple[Value, Value]:
    builder, orderings = site.builder, f"{scope} {ordering} {_ON_FAILURE.get(ordering, ordering)}"
    pair = builder.make(f"{{{new.type}, i1}}", f"cmpxchg {place}, {expected}, {new}{orderings}")
    return builder.make(new.type, f"extractvalue {pair}, 0"), builder.make("i1", f"extractvalue {pair}, 1")


def _add_flushing(site: Site, place: Value, space: int, addend: Value, scope: str, ordering: str) -> Value:
    """In global memory the sum flushes denormals, and in shared memory it does not."""
    builder, frame, seen = site.builder, site.frame, site.builder.slot("i32")
    builder.put(seen, builder.make("i32", f"load atomic i32, {place}{scope} monotonic, align 4"))
    builder.fall_into(again := builder.fresh("again"), True)
    expected = builder.get(seen)
    old = builder.cast("bitcast", expected, "float")
    total = flush(frame, builder.binary("fadd", flush_input(frame, old), flush_input(frame, addend)))
    if space == GENERIC:
        frame.need_denormals()
        total = builder.select(
            builder.intrinsic("amdgcn.is.shared", "i1", place), builder.binary("fadd", old, addend), total
        )
    found, succeeded = _compare_and_swap(site, place, expected, builder.as_integer(total), scope, ordering)
    builder.put(seen, found)
    builder.branch_if(builder.invert(succeeded), again)
    return old


def _fence(site: Site) -> None:
    site.operands(0)
    site.modifiers = ["gpu" if it == "gl" else it for it in site.modifiers]
    semantics = (
        "sc" if site.opcode == "membar" else site.take("sc", "acq_rel", "acquire", "release") or "acq_rel"
    )
    site.builder.do(f"fence{sync_scope(site)} {ORDERINGS.get(semantics, 'seq_cst')}")


LOWERINGS = {"atom": _atomic, "red": _atomic, "fence": _fence, "membar": _fence}
