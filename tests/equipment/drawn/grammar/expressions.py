"""Expressions without side effects, each defined for all values of its operands.

In a form, {a} to {d} are operands of the result's type {T}, {n} is a count below its width, {p} is a
condition, and {U} is an unsigned type in which arithmetic wraps.
"""

from tests.equipment.drawn.grammar import types
from tests.equipment.drawn.grammar.types import U32
from tests.equipment.features import features_of

_ANY = {"{p} ? {a} : {b}": 3}
_WRAPPING = {
    "({U}){a} + ({U}){b}": 4,
    "({U}){a} - ({U}){b}": 3,
    "({U}){a} * ({U}){b}": 3,
    "({U}){a} * ({U}){b} + ({U}){c}": 2,
    "({U}){a} + ({U}){b} + ({U}){c}": 1,
    "{a} & {b}": 1,
    "{a} | ~{b}": 1,
    "{a} ^ {b}": 2,
    "~({a} ^ {b})": 1,
    "({a} & {b}) | (~{a} & {c})": 1,
    "({U}){a} << {n}": 2,
    "(({U}){a} << {n}) + ({U}){b}": 1,
    "{a} >> {n}": 2,
    "least({a}, {b})": 1,
    "most({a}, {b})": 1,
    "least(least({a}, {b}), {c})": 0.5,
    "most(least({a}, {b}), least(most({a}, {b}), {c}))": 0.5,
}
# The divisor is neither 0 nor -1.
_INTEGER = {
    "{a} / ({T})(({b} & ~2) | 1)": 0.4,
    "{a} % ({T})(({b} & ~2) | 1)": 0.3,
    "{a} / 7": 0.5,
    "({a} >> {n}) & 0x1f": 1,
    "({U}){a} + ({b} < {c})": 1,
    "{a} < 0 ? -({U}){a} : ({U}){a}": 0.5,
    "high_product({a}, {b})": 1,
    "saturated_sum({a}, {b})": 1,
    "rotated({a}, {n})": 1,
    "__builtin_popcountll(({U}){a})": 0.5,
    "leading_zeros(({U}){a})": 0.5,
    "trailing_zeros(({U}){a})": 0.5,
}
_WORD = {
    "__builtin_bswap32({a})": 0.5,
    "__builtin_bitreverse32({a})": 0.5,
    "({a} & 0xffffff) * (u32)({b} & 0xffffff) + {c}": 1,
    "({a} & 0xffff) | (u32){b} << 16": 1,
    "({a} & 0xff00ff00) | ({b} >> 8 & 0xff)": 1,
    "TABLE[{a} & 7]": 1,
    "byte_products({a}, {b}, {c})": 0.5,
}
_INTEGER_VECTOR = {"__builtin_elementwise_add_sat({a}, {b})": 1, "__builtin_elementwise_sub_sat({a}, {b})": 1}
_ARITHMETIC = {
    "{a} + {b}": 4,
    "{a} - {b}": 2,
    "{a} * {b}": 4,
    "{a} * {b} + {c}": 3,
    "-{a} * {b}": 1,
    "fused({a}, {b}, {c})": 4,
}
# Adding zero hides which of two zeros a minimum chose.
_FLOAT = {
    "magnitude({a})": 1,
    "smaller({a}, {b}) + ({T})0": 1,
    "larger({a}, {b}) + ({T})0": 1,
    "smaller(larger({a}, ({T})0), ({T})1) + ({T})0": 0.7,
    "larger(larger({a}, {b}), {c}) + ({T})0": 0.7,
    "{a} < {b} ? {c} : {d}": 1,
    "rounded_down({a})": 0.5,
    "rounded_to_even({a})": 0.5,
    "truncated({a})": 0.5,
}
_QUOTIENT = {"{a} / {b}": 1}
_LOOSE = {"smaller({a}, {b})": 2, "larger({a}, {b})": 2, "root({a})": 0.7, **_QUOTIENT}
_LOOSE_F32 = {
    **{f"APPROXIMATE({name}, {{a}})": 0.8 for name in ("rcpf", "rsqf", "sinf", "cosf", "fractf")},
    "__builtin_exp2f({a})": 0.8,
    "__builtin_log2f({a})": 0.8,
    "APPROXIMATE(fmed3f, {a}, {b}, {c})": 1,
    "fused((f32){half}, (f32){other_half}, {a})": 3,
    "(f32){half} * {a} + (f32){other_half}": 4,
}
_UNIFORM_WORDS = "GROUP", "GROUP_X", "GROUP_Y", "GROUP_Z", "LAUNCHED_SIZE_X", "LAUNCHED_ITEMS_Y"
_DIVERGENT_WORDS = "t", "ITEM_X", "ITEM_Y", "ITEM_Z", "LANE"
_FLOAT_LITERALS = 0.5, 1.0, -1.0, 2.0, -4.0, 0.25, 3.0, -7.5, 0.15625, 1000.0


def _has_dot_products(build):
    return "dot7-insts" in features_of(build.target.processor)


def _dot_products(build, type):
    if not _has_dot_products(build):
        return {}
    if type.is_float:
        return {"APPROXIMATE(fdot2, {halves}, {other_halves}, {a}, false)": 1}
    shapes = [(8, 4), (4, 8), *[(16, 2)] * (build.generation < 11)]
    return {
        f"DOT_{type.dtype.kind.upper()}{bits}X{count}({{a}}, {{b}}, {{c}}, {clamps})": weight
        for bits, count in shapes
        for clamps, weight in (("false", 0.6), ("true", 0.2))
    }


def _forms(build, type):
    is_scalar = type.width == 1
    if type.is_float:
        forms = _ARITHMETIC | (_FLOAT if is_scalar else {})
        if build.has_exact_floats:  # No compiler here rounds every quotient of halves correctly.
            forms |= _QUOTIENT if is_scalar and type.bits > 16 else {}
        elif is_scalar:
            forms |= _LOOSE | (_LOOSE_F32 | _dot_products(build, type) if type.bits == 32 else {})
    elif is_scalar:
        forms = _WRAPPING | _INTEGER | (_WORD | _dot_products(build, type) if type.bits == 32 else {})
    else:
        forms = _WRAPPING | _INTEGER_VECTOR
    return forms | _ANY


class _Operands(dict):
    """Draws each operand of a form when it is first named."""

    def __init__(self, scope, type, depth, is_uniform):
        is_promoted = type.width == 1 and type.bits < 32
        super().__init__(T=type, U=U32 if is_promoted else type.unsigned)
        self.scope, self.type, self.rest = scope, type, (depth, is_uniform)

    def __missing__(self, key):
        scope, type = self.scope, self.type
        if key == "p":
            text = condition(scope, self.rest[1])
        elif key == "n" and scope.chance(0.5):
            text = str(scope.random.randrange(type.bits))
        elif key == "n":
            text = (
                f"({type.unsigned})(({type.unsigned}){expression(scope, type, *self.rest)} & {type.bits - 1})"
            )
        else:
            type = types.named("f16") if "half" in key else types.named("f16x2") if "halves" in key else type
            text = expression(scope, type, *self.rest)
        self[key] = text
        return text


def literal(scope, type):
    if type.width > 1:
        return f"({type}{{{', '.join(literal(scope, type.element) for _ in range(type.width))}}})"
    if type.is_float:
        return f"(({type}){scope.random.choice(_FLOAT_LITERALS)})"
    return f"(({type}){types.draw_integer(scope.random, type.bits):#x}ull)"


def index(scope, length):
    """Below a power of two."""
    if scope.chance(0.2):
        return str(scope.random.randrange(length))
    return f"{scope.variable(U32, scope.chance(0.4)).name} & {length - 1}"


def _leaf(scope, type, is_uniform):
    is_uniform = is_uniform or scope.chance(0.2)
    places = [(array, name) for array in scope.arrays for name, kind in array.members if kind == type]
    if places and not is_uniform and scope.chance(0.3):
        array, member = scope.random.choice(places)
        return f"(({type}){array.name}[{index(scope, array.length)}]{member})"
    if scope.chance(0.12):
        return literal(scope, type)
    if type == U32 and scope.chance(0.15):
        return scope.random.choice(_UNIFORM_WORDS if is_uniform else _DIVERGENT_WORDS)
    if scope.chance(0.08):
        return f"{scope.draft.input(type)}[{scope.variable(U32, is_uniform).name} & 255]"
    return scope.variable(type, is_uniform).name


def _usable_type(scope, may_be_float):
    """Where floats are not exact, no integer and no branch may depend on one."""
    may_be_float = may_be_float or scope.draft.build.has_exact_floats
    return scope.random.choice([each for each in scope.draft.palette if may_be_float or not each.is_float])


def _scalar(scope, type, depth, is_uniform):
    """An expression of the type, or an element of one."""
    text = expression(scope, type, depth, is_uniform)
    return text if type.width == 1 else f"{text}.{'xyzw'[scope.random.randrange(type.width)]}"


def _converted(scope, type, depth, is_uniform):
    source = _usable_type(scope, type.is_float)
    if source.size == type.size and not type.is_float and not source.is_float and scope.chance(0.6):
        return f"__builtin_bit_cast({type}, {expression(scope, source, depth, is_uniform)})"
    if type.width > 1 and scope.chance(0.5):
        order = "".join(scope.random.choices("xyzw"[: type.width], k=type.width))
        return f"({type}({expression(scope, type, depth, is_uniform)}.{order}))"
    if type.width > 1:
        elements = [expression(scope, type.element, depth, is_uniform) for _ in range(2)]
        return f"({type}{{{', '.join(elements * (type.width // 2))}}})"
    value = _scalar(scope, source, depth, is_uniform)
    if source.is_float and not type.is_float:
        return f"{scope.random.choice(['integer_part', 'bits_of'])}<{type}>({value})"
    return f"(({type}){value})"


def expression(scope, type, depth, is_uniform=False):
    """It has exactly that type, and needs no parentheses."""
    if depth == 0 or (depth == 1 and scope.chance(0.3)):
        return _leaf(scope, type, is_uniform)
    is_uniform = is_uniform or scope.chance(scope.draft.uniform_share / 3)
    if scope.chance(0.22):
        return _converted(scope, type, depth - 1, is_uniform)
    forms, weights = zip(*_forms(scope.draft.build, type).items(), strict=True)
    operands = _Operands(scope, type, depth - 1, is_uniform)
    return f"(({type})({scope.random.choices(forms, weights)[0].format_map(operands)}))"


def condition(scope, is_uniform=False):
    if scope.chance(0.25):
        return f"(({_leaf(scope, U32, is_uniform)} & {1 << scope.random.randrange(5)}) != 0)"
    if scope.chance(0.15):
        joint = scope.random.choice(["&&", "||", "!="])
        return f"({condition(scope, is_uniform)} {joint} {condition(scope, is_uniform)})"
    type = _usable_type(scope, may_be_float=False)
    left, right = (_scalar(scope, type, 0, is_uniform) for _ in range(2))
    relation = scope.random.choice(["<", "<=", ">", ">=", "<", ">", "==", "!="])
    return f"({scope.random.choice(['', '', '!'])}({left} {relation} {right}))"


def value(scope, type, is_uniform=False):
    """What a statement stores or passes on."""
    return expression(scope, type, 1 if scope.draft.build.level == "0" else 2, is_uniform)
