"""Operations across the lanes of a wave. `host.h` says what each means."""

from tests.equipment.drawn.grammar import types
from tests.equipment.drawn.grammar.expressions import condition, expression
from tests.equipment.drawn.grammar.types import U32

_QUAD_SWIZZLE, _ROTATING_SWIZZLE = 0x8000, 0xC000


def _word(scope, is_uniform=False):
    return expression(scope, U32, scope.random.randint(0, 1), is_uniform)


def _dpp_control(scope):
    random = scope.random
    controls = [random.getrandbits(8), 0x140, 0x141]
    controls += [start + random.randint(1, 15) for start in (0x100, 0x110, 0x110, 0x120)]
    if scope.draft.build.generation >= 10:
        return random.choice([*controls, 0x150 + random.randrange(16), 0x160 + random.randrange(16)])
    return random.choice([*controls, random.choice([0x130, 0x134, 0x138, 0x13C])])


def _dpp(scope):
    masks = [scope.random.choice([15, 15, scope.random.randint(1, 15)]) for _ in range(2)]
    old = "0" if scope.chance(0.5) else _word(scope)  # With zero, the move merges into its user.
    zero_fills = scope.random.choice(["true", "false"])
    return f"DPP({old}, {_word(scope)}, {_dpp_control(scope):#x}, {masks[0]}, {masks[1]}, {zero_fills})"


def _ballot(scope):
    return f"folded(ballot{condition(scope)})"


def _first(scope):
    return f"first_lane({_word(scope)})"


def _read_lane(scope):
    return f"read_lane({_word(scope)}, {_word(scope, is_uniform=True)} % WAVE)"


def _pull(scope):
    partner = _word(scope) if scope.chance(0.6) else f"(LANE ^ {1 << scope.random.randrange(6)})"
    return f"pull({_word(scope)}, {partner} % WAVE)"


def _push(scope):
    """No two lanes push to the same one."""
    stride, start = 2 * scope.random.randrange(8) + 1, scope.random.randrange(64)
    return f"push({_word(scope)}, (LANE * {stride} + {start}) % WAVE)"


def _swizzle(scope):
    random = scope.random
    butterfly, rotation = 0x1F | 1 << 10 + random.randrange(5), _ROTATING_SWIZZLE | random.getrandbits(6) << 5
    patterns = butterfly, random.getrandbits(15), _QUAD_SWIZZLE | random.getrandbits(8), rotation
    return f"SWIZZLE({_word(scope)}, {random.choices(patterns, (3, 3, 3, 1))[0]:#x})"


def _permute_rows(scope):
    name = scope.random.choice(["PERMLANE16", "PERMLANEX16"])
    selectors = ", ".join(expression(scope, U32, 0, is_uniform=True) for _ in range(2))
    flags = ", ".join(scope.random.choices(["true", "false"], k=2))
    return f"{name}({_word(scope)}, {_word(scope)}, {selectors}, {flags})"


def _dpp8(scope):
    return f"DPP8({_word(scope)}, {scope.random.getrandbits(24):#x})"


def _other_half(scope):
    return f"other_half({_word(scope)})"


def _operations(build):
    operations = [_dpp, _dpp, _ballot, _first, _read_lane, _pull, _pull, _push, _swizzle]
    operations += [_permute_rows, _dpp8] * (build.generation >= 10)
    return operations + [_other_half] * (build.generation >= 11 and build.wave_size == 64)


def across_lanes(scope):
    if not scope.is_converged:
        return None
    operation, result = scope.random.choice(_operations(scope.draft.build)), scope.result(U32)
    if operation in (_dpp, _ballot, _first) and scope.chance(0.35):  # These are defined with lanes disabled.
        return [f"WHERE({condition(scope)}, {result}, {operation(scope)});"]
    if operation is _dpp and types.F32 in scope.draft.palette and scope.chance(0.5):
        return [f"{scope.result(types.F32)} += ordinary_float({operation(scope)});"]
    return [f"{result} {scope.random.choice(['=', '+=', '^='])} {operation(scope)};"]


STATEMENTS = {across_lanes: 5}
