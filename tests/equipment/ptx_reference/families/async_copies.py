"""`cp.async`, with its groups and waits."""

from tests.equipment.ptx_reference import spaces
from tests.equipment.ptx_reference.case import Case, spellings

WAITS = (
    ("cp.async.commit_group", "cp.async.wait_group 0"),
    ("cp.async.wait_all",),
    ("cp.async.commit_group", "cp.async.commit_group", "cp.async.wait_group 1"),
)
# The operand after the size, and how many bytes each row then reads.
EXTENTS = {
    "": lambda row, size: size,
    "%t1": lambda row, size: row % (size + 1),
    "0": lambda row, size: 0,
    "3": lambda row, size: 3,
    "%p0": lambda row, size: size * (row % 2),
}


def _copy(form, size, extent, waits):
    """A row that reads nothing has no source either."""
    policy = "createpolicy.fractional.L2::evict_first.b64 %w3, 1.0;" * ("cache_hint" in form)
    operands = ", ".join(filter(None, ("[%w0]", "[%w1+16]", str(size), extent, "%w3" * bool(policy))))
    is_empty = {"%t1": "setp.eq.u32 %p0, %t1, 0;", "%p0": "and.b32 %t0, %row, 1; setp.eq.u32 %p0, %t0, 0;"}
    body = f"""{spaces.SHARED.point} mov.b64 %w1, -1; st.shared.v2.b64 [%w0], {{%w1, %w1}};
        mov.u64 %w1, global_table; rem.u32 %t1, %row, {size + 1};
        {f"{is_empty[extent]} @%p0 mov.b64 %w1, 0;" if extent in is_empty else ""}
        {policy} {form} {operands}; {"; ".join(waits)}; ld.shared.v2.b64 {{%d0, %d1}}, [%w0];"""

    def expect(rows):
        for row in range(len(rows)):
            cell = spaces.TABLE[16:][: EXTENTS[extent](row, size)].ljust(size, b"\0").ljust(16, b"\xff")
            yield int.from_bytes(cell[:8], "little"), int.from_bytes(cell[8:], "little")

    forms = (form, *dict.fromkeys(each.split()[0] for each in waits))
    return Case(f"{form} {operands}", forms, body, (), ("b64", "b64"), expect, 64, spaces.DECLARATIONS)


def cases():
    for (cache, size), waits in zip((("ca", 4), ("ca", 8), ("cg", 16)), WAITS, strict=True):
        yield from (_copy(f"cp.async.{cache}.shared.global", size, extent, waits) for extent in EXTENTS)
    for form in spellings("cp.async", "ca.shared::cta|cg.shared", "global", "L2::128B|L2::cache_hint"):
        yield from (_copy(form, 16, extent, WAITS[0]) for extent in ("", "%t1"))
