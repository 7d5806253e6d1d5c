"""PTX that points %w0 at memory in each state space."""

from dataclasses import dataclass

from tests.equipment.ptx_reference.kernels import CELL

TABLE = bytes((0x9D * index + 0x83) % 256 for index in range(32))
DECLARATIONS = f"""
.shared .align 16 .b8 shared_cells[{64 * CELL}];
.extern .shared .align 16 .b8 dynamic_cells[];
.const .align 16 .b8 constant_table[32] = {{{", ".join(map(str, TABLE))}}};
.global .align 16 .b8 global_table[32] = {{{", ".join(map(str, TABLE))}}};
"""


@dataclass(frozen=True)
class Place:
    name: str
    space: str  # The modifier that reaches it, with its dot.
    point: str


def _generic(place):
    return Place(f"generic {place.name}", "", f"{place.point} cvta{place.space}.u64 %w0, %w0;")


def _one_of(name, *places):
    """Rows take turns, so that no compiler can know the space."""
    steps = [f"rem.u32 %t7, %row, {len(places)}; mov.b64 %w7, 0;"]
    for index, place in enumerate(places):
        steps += [_generic(place).point, f"setp.eq.u32 %p3, %t7, {index}; selp.b64 %w7, %w0, %w7, %p3;"]
    return Place(name, "", "\n".join((*steps, "mov.b64 %w0, %w7;")))


# These are the thread's own.
GLOBAL = Place("global", ".global", "mov.b64 %w0, %cell;")
SHARED = Place("shared", ".shared", f"mov.u64 %w0, shared_cells; mad.wide.u32 %w0, %thread, {CELL}, %w0;")
DYNAMIC = Place("dynamic shared", ".shared", SHARED.point.replace("shared_cells", "dynamic_cells"))
LOCAL = Place("local", ".local", ".local .align 16 .b8 $cell[32]; mov.u64 %w0, $cell;")
ANY = _one_of("any space", GLOBAL, SHARED, LOCAL)
GLOBAL_OR_SHARED = _one_of("global or shared", GLOBAL, SHARED)
GENERIC = tuple(map(_generic, (GLOBAL, SHARED, DYNAMIC, LOCAL)))
# These hold TABLE.
CONSTANT = Place("constant", ".const", "mov.u64 %w0, constant_table;")
READ_ONLY = Place("read-only global", ".global", "mov.u64 %w0, global_table;")
GENERIC_CONSTANT = _generic(CONSTANT)
