"""`cp.async`. A copy may happen at any time before it is waited for, so it happens at once."""

from __future__ import annotations

from fatpack.recompile.ptx.builder import Builder, Value
from fatpack.recompile.ptx.errors import MalformedError, UnsupportedError
from fatpack.recompile.ptx.frame import Register
from fatpack.recompile.ptx.lowering.memory import check_writable
from fatpack.recompile.ptx.site import Site
from fatpack.recompile.ptx.syntax import Name, Operand
from fatpack.recompile.ptx.types import GLOBAL, PRED, SHARED, U32

_SIZES = (4, 8, 16)


def _copy_async(site: Site) -> None:
    if kind := site.take("bulk", "mbarrier"):
        raise UnsupportedError(f"asynchronous copies with .{kind} have no translation")
    site.need("async")
    if step := site.take("commit_group", "wait_group", "wait_all"):
        site.operands(step == "wait_group")
    else:
        _copy(site)


def _copy(site: Site) -> None:
    builder, has_policy = site.builder, "L2::cache_hint" in site.modifiers
    site.modifiers = [it for it in site.modifiers if not it.startswith("L2::")]
    site.need("shared", "shared::cta")
    site.need("global")
    load = "load volatile" if site.need("ca", "cg") == "cg" else "load"  # As for `ld.cg`.
    to, source, size, *rest = site.operands(3 + has_policy, optional=1)
    if size not in _SIZES or not isinstance(size, int):
        raise MalformedError("it copies 4, 8 or 16 bytes")
    (destination, space), (origin, _) = site.pointer(to, SHARED), site.pointer(source, GLOBAL)
    check_writable(space)
    type, length = f"<{size // 4} x i32>", rest[0] if len(rest) > has_policy else size

    def copy_all() -> None:
        value = builder.make(type, f"{load} {type}, {origin}, align {size}")
        builder.do(f"store {value}, {destination}, align {size}")

    if length == size:
        copy_all()
        return
    is_whole, part = _extent(site, length, size)
    with builder.only_if(is_whole):
        copy_all()
    with builder.only_if(builder.invert(is_whole)):
        builder.do(f"store {type} zeroinitializer, {destination}, align {size}")
        if part:
            _copy_bytes(builder, load, destination, origin, part)


def _extent(site: Site, length: Operand, size: int) -> tuple[Value, Value | None]:
    """Whether all is read, and else how many bytes are. A predicate says that none is."""
    register = site.frame.find(length.name) if isinstance(length, Name) else None
    if isinstance(register, Register) and register.bits == 1:
        return site.builder.invert(site.read(length, PRED)), None
    count = site.read(length, U32)
    return site.builder.compare("uge", count, size), count


def _copy_bytes(builder: Builder, load: str, destination: Value, origin: Value, count: Value) -> None:
    """What follows them in the source may not exist."""
    loop, following = builder.fresh("bytes"), builder.fresh()
    with builder.only_if(builder.compare("ne", count, 0)):
        before = builder.block
        builder.fall_into(loop)
        at = builder.make("i32", f"phi i32 [0, %{before}], [{following}, %{loop}]")
        to, source = (builder.make(it.type, f"getelementptr i8, {it}, {at}") for it in (destination, origin))
        builder.do(f"store {builder.make('i8', f'{load} i8, {source}')}, {to}")
        builder.do(f"{following} = add {at}, 1")
        builder.branch_if(builder.compare("ult", Value("i32", following), count), loop)


LOWERINGS = {"cp": _copy_async}
