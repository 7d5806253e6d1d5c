"""Register pressure: values that stay in registers across other statements, and are recorded after them.

They come four to a load, so that filling every register takes few instructions.
"""

from tests.equipment.drawn.grammar.types import U32, U32X4

# In fours: a few; around the steps of occupancy; and all that there are, so that the compiler spills too.
_VGPR_QUADS = range(2, 16), range(12, 32), range(60, 67)
_SGPR_QUADS = range(2, 16), range(16, 24), range(23, 28)
_FULL_SHARE = 0.3
_UNOPTIMISED_QUADS = 3  # Without optimisation they would only lie on the stack.


def _held(scope, file, counts):
    """The lines before and after. `file` is a constraint of inline assembly."""
    draft, count = scope.draft, scope.random.choice(scope.random.choice(counts))
    count = min(count, _UNOPTIMISED_QUADS) if draft.build.level == "0" else count
    prefix, inputs = draft.name("held"), draft.input(U32X4)
    names = [f"{prefix}_{number}" for number in range(count)]
    start = f"uniformly({inputs} + GROUP)" if file == "s" else f"({inputs} + t)"
    pins = [f'PIN("+{file}", {name});' for name in names]
    before = [f"u32x4 {name} = {start}[{number}];" for number, name in enumerate(names)]
    if file == "s":
        digest = " ^ ".join(f"digest({name})" for name in names)
        return before + pins, [*pins, f"mine->{draft.record.add(prefix, U32)} = {digest};"]
    draft.record.add(prefix, U32X4, count)
    return before + pins, pins + [f"mine->{prefix}[{number}] = {name};" for number, name in enumerate(names)]


def perhaps_apply(scope, share):
    """To a finished function. It stores its results under the pressure, or their work would move out."""
    build = scope.draft.build
    files = {"v": _VGPR_QUADS} if scope.chance(share) else {}
    # Without optimisation the compiler does not see that a value is uniform.
    may_hold_sgprs = scope.is_kernel and build.level != "0"
    if may_hold_sgprs and scope.chance(0.5 if files else share / 2):
        files["s"] = _SGPR_QUADS
    if build.target.processor == "gfx90a" and scope.chance(share):
        files["a"] = _VGPR_QUADS[:2]
    if "v" in files and scope.chance(_FULL_SHARE):  # Then no register of either kind is free.
        files |= {"v": _VGPR_QUADS[-1:]} | ({"s": _SGPR_QUADS[-1:]} if may_hold_sgprs else {})
    for file, counts in files.items():
        before, after = _held(scope, file, counts)
        scope.opening += before
        scope.closing += after
