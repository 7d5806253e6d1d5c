"""Loads and stores."""

from __future__ import annotations

from collections.abc import Sequence

from fatpack.recompile.ptx.builder import Value, number
from fatpack.recompile.ptx.errors import MalformedError, UnsupportedError
from fatpack.recompile.ptx.site import Site
from fatpack.recompile.ptx.syntax import Name, Operand
from fatpack.recompile.ptx.types import CONSTANT, GENERIC, GLOBAL, LOCAL, SHARED, SPACES, Type

# A parameter that is reached through a register is a kernel's.
_SPACES = {
    **SPACES,
    "shared::cta": SHARED,
    **dict.fromkeys(("param", "param::entry", "param::func"), CONSTANT),
}
_SCOPES = {"cta": ' syncscope("workgroup")', "gpu": ' syncscope("agent")', "sys": ""}
ORDERINGS = {"relaxed": "monotonic", "acquire": "acquire", "release": "release", "acq_rel": "acq_rel"}


def state_space(site: Site) -> int:
    return _SPACES.get(site.take(*_SPACES), GENERIC)


def sync_scope(site: Site) -> str:
    return _SCOPES[site.take(*_SCOPES) or "gpu"]


def vector_length(site: Site) -> int:
    return int(site.take("v2", "v4", "v8")[1:] or 1)


def vector_elements(site: Site, operand: Operand, length: int) -> Sequence[Operand]:
    if len(elements := site.elements(operand)) != length:
        raise MalformedError(f"expected {length} elements, and found {len(elements)}")
    return elements


def operands_without_hints(site: Site, count: int) -> tuple[Operand, ...]:
    """What to keep in a cache changes no value."""
    has_policy = "L2::cache_hint" in site.modifiers
    site.modifiers = [it for it in site.modifiers if not it.startswith(("L1::", "L2::"))]
    return site.operands(count, optional=has_policy)[:count]


def check_writable(space: int) -> None:
    if space == CONSTANT:
        raise MalformedError("constants and a kernel's parameters cannot be written")


def _value_type(site: Site) -> Type:
    if (type := site.type()).kind == "pred":
        raise MalformedError("a predicate cannot be in memory")
    return type


def _ordering(site: Site, stronger: str, space: int, type: Type) -> str:
    """Empty for an access that is not atomic. Nobody else sees a thread's local memory."""
    semantics = site.take("relaxed", stronger)
    if not semantics:
        return ""
    if type.size > 8:
        raise UnsupportedError("the GPU has no atomic access of 128 bits")
    ordering = f"{sync_scope(site)} {ORDERINGS[semantics]}"
    return "" if space in (LOCAL, CONSTANT) else ordering


def _load(site: Site) -> None:
    builder, type, length = site.builder, _value_type(site), vector_length(site)
    result, address = operands_without_hints(site, 2)
    pointer, space = site.pointer(address, state_space(site))
    ordering, cache = _ordering(site, "acquire", space, type), site.take("weak", "ca", "cg", "cs", "lu", "cv")
    is_invariant = site.take("nc") or site.opcode == "ldu" or space == CONSTANT
    # Code has long relied on .cg to see what other blocks write.
    bypasses_l1 = cache in ("cg", "cv") or (not cache and site.frame.setting.loads_bypass_l1)
    is_volatile = site.take("volatile", "mmio") or (
        bypasses_l1 and space in (GLOBAL, GENERIC) and not is_invariant
    )
    load, hint = (
        "load volatile" if is_volatile else "load",
        ", !invariant.load !{}" if is_invariant and not is_volatile else "",
    )
    if ordering or length == 1:
        load = load.replace("load", "load atomic") if ordering else load
        pointers = (builder.offset(pointer, at * type.size) for at in range(length))
        values = [
            builder.make(type.ir, f"{load} {type.ir}, {it}{ordering}, align {type.size}{hint}")
            for it in pointers
        ]
    else:
        whole = f"<{length} x {type.ir}>"
        vector = builder.make(whole, f"{load} {whole}, {pointer}, align {type.size * length}{hint}")
        values = [builder.make(type.ir, f"extractelement {vector}, i32 {at}") for at in range(length)]
    if ordering.endswith("acquire"):  # It is nearly always a poll, in which AMD's own code yields too.
        builder.intrinsic("amdgcn.s.sleep", "void", number("i32", 0))
    for each, value in zip(vector_elements(site, result, length), values, strict=True):
        site.write(each, value, type.is_signed)


def _store(site: Site) -> None:
    builder, type, length = site.builder, _value_type(site), vector_length(site)
    address, source = operands_without_hints(site, 2)
    pointer, space = site.pointer(address, state_space(site))
    check_writable(space)
    ordering, sources = _ordering(site, "release", space, type), vector_elements(site, source, length)
    site.take("weak", "wb", "cg", "cs")
    store = "store" + " atomic" * bool(ordering) + " volatile" * bool(site.take("volatile", "mmio", "wt"))
    values: dict[int, Value] = {at: site.read(it, type) for at, it in enumerate(sources) if it != Name("_")}
    if len(values) == length > 1 and not ordering:
        builder.do(f"{store} {builder.vector(list(values.values()))}, {pointer}, align {type.size * length}")
        return
    for at, value in values.items():
        builder.do(f"{store} {value}, {builder.offset(pointer, at * type.size)}{ordering}, align {type.size}")


def _prefetch(site: Site) -> None:
    site.modifiers.clear()


def _create_policy(site: Site) -> None:
    """Only cache hints read it."""
    site.modifiers.clear()
    site.write(site.operands(1, optional=3)[0], Value("i64", "0"))


LOWERINGS = {
    **dict.fromkeys(("ld", "ldu"), _load),
    **dict.fromkeys(("prefetch", "prefetchu", "applypriority"), _prefetch),
    "st": _store,
    "createpolicy": _create_policy,
}
