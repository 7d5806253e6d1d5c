"""Arrays on the stack, in LDS and in global memory; pointers that may reach any of them; and barriers."""

from dataclasses import replace

from tests.equipment.drawn.grammar import types
from tests.equipment.drawn.grammar.expressions import expression, index, value
from tests.equipment.drawn.grammar.scope import Array
from tests.equipment.drawn.grammar.types import U8, U32

SPACES = "private", "lds", "global"
_INDEXED_TYPES, _INDEXED_LENGTH = tuple(map(types.named, ("u32", "u32", "u64"))), 16
_LARGEST = 64  # Bytes of an array that is not on the stack.


def _draw_struct(scope):
    """Packed, so that members lie at any multiple of its alignment. It has no padding."""
    random, name = scope.random, scope.draft.name("Struct")
    alignment = random.choice([1, 2, 2, 4])
    pool = [each for each in types.INTEGERS + types.INTEGER_VECTORS if each.size >= alignment]
    kinds = random.choices(pool, k=random.randint(2, 3))
    kinds = [kinds[0]] * len(kinds) if scope.chance(0.4) else kinds  # The compiler joins their accesses.
    members = " ".join(f"{kind} m{number};" for number, kind in enumerate(kinds))
    scope.draft.structs.append(
        f"struct __attribute__((packed, aligned({alignment}))) {name} {{ {members} }};"
    )
    type = types.Type(name, U8.dtype, sum(kind.size for kind in kinds), alignment)
    return type, tuple((f".m{number}", kind) for number, kind in enumerate(kinds))


def new_array(scope, space, like=None, type=None):
    """It starts as a copy of inputs, and ends in the record."""
    draft, name = scope.draft, scope.draft.name("array")
    if like:
        type, length, members = like.type, like.length, like.members
    else:
        type = type or (None if scope.chance(0.35) else scope.any_type())
        type, members = (type, (("", type),)) if type else _draw_struct(scope)
        room = _LARGEST * (2 if space == "private" else 1)
        length = scope.random.choice([2, *(each for each in (4, 8, 8, 16) if each * type.size <= room)])
    recorded = "mine->" + draft.record.add(name, type, length)
    if space == "lds" and (shared := draft.shared(type, length * draft.shape.group_size)):
        scope.opening.append(f"{type} *const {name} = {shared} + t * {length};")
    elif space == "global":
        scope.opening.append(f"{type} *const {name} = {recorded};")
    else:
        space = "private"
        scope.opening.append(f"{type} {name}[{length}];")
    if space != "global":  # The record has contents from the start.
        scope.opening.append(f"copy<{length}>({name}, {draft.input(type)} + t);")
        scope.closing.append(f"copy<{length}>({recorded}, {name});")
    scope.arrays.append(Array(name, type, length, space, members))
    return scope.arrays[-1]


def _new_pointer(scope):
    first, second = scope.random.sample(SPACES, 2)
    one = new_array(scope, first)
    other, name = new_array(scope, second, like=one), scope.draft.name("pointer")
    choice = f"{scope.input_element(U32, scope.chance(0.3))} & 1 ? {one.name} : {other.name}"
    scope.opening.append(f"{one.type} *const {name} = {choice};")
    scope.arrays.append(replace(one, name=name, space="flat"))
    return scope.arrays[-1]


def any_array(scope):
    if scope.arrays and scope.chance(0.75):
        return scope.random.choice(scope.arrays)
    if scope.chance(0.3):
        return _new_pointer(scope)
    return new_array(scope, scope.random.choice(("private", *SPACES)))


def _element(scope, array):
    return f"{array.name}[{index(scope, array.length)}]"


def store(scope):
    array = any_array(scope)
    element, count = _element(scope, array), scope.random.randint(1, len(array.members))
    members = scope.random.sample(array.members, count)
    return [f"{element}{member} = {expression(scope, type, 1)};" for member, type in members]


def load(scope):
    array = any_array(scope)
    member, type = scope.random.choice(array.members)
    return [f"{scope.result(type)} = {_element(scope, array)}{member};"]


def move(scope):
    array = any_array(scope)
    other = scope.random.choice([each for each in scope.arrays if each.type == array.type])
    return [f"{_element(scope, array)} = {array.type}({_element(scope, other)});"]


def qualified_access(scope):
    array = any_array(scope)
    if len(array.members) > 1:
        return None
    type, address = array.type, "&" + _element(scope, array)
    if scope.chance(0.5):
        forms = "{v} = *(volatile {T} *){p};", "{v} = __builtin_nontemporal_load({p});"
        return [scope.random.choice(forms).format(v=scope.result(type), T=type, p=address)]
    forms = "*(volatile {T} *){p} = {v};", "__builtin_nontemporal_store({v}, {p});"
    return [scope.random.choice(forms).format(v=value(scope, type), T=type, p=address)]


def indexed_registers(scope):
    """A long vector stays in registers, which the compiler then reaches through M0 or an index mode."""
    draft, type = scope.draft, scope.random.choice(_INDEXED_TYPES)
    name, is_uniform = draft.name("registers"), scope.is_converged and scope.chance(0.3)
    start = f"{draft.input(type)} + {'GROUP' if is_uniform else 't'}"
    scope.opening += [
        f"{type}x{_INDEXED_LENGTH} {name};",
        f"copy<{_INDEXED_LENGTH}>(({type} *)&{name}, {start});",
    ]
    written, read = (f"{scope.variable(U32, scope.chance(0.75)).name} % {_INDEXED_LENGTH}" for _ in range(2))
    if is_uniform:
        return [f"{scope.result(type)} += {name}[{read}];"]
    recorded = draft.record.add(name, type, _INDEXED_LENGTH)
    scope.closing.append(f"copy<{_INDEXED_LENGTH}>(mine->{recorded}, ({type} *)&{name});")
    return [f"{name}[{written}] = {expression(scope, type, 1)};", f"{scope.result(type)} += {name}[{read}];"]


def exchange(scope):
    """Each work-item reads what another wrote before a barrier."""
    if not scope.is_converged:
        return None
    draft, type = scope.draft, scope.any_type()
    board = draft.shared(type, draft.shape.group_size) if scope.chance(0.75) else None
    if board is None:
        name = draft.common.add(draft.name("board"), type, draft.shape.item_count)
        board = f"(out->common.{name} + GROUP * GROUP_SIZE)"
    return [
        f"{board}[t] = {value(scope, type)};",
        "barrier();",
        f"{scope.result(type)} = {board}[{expression(scope, U32, 0)} % GROUP_SIZE];",
        "barrier();",
    ]


STATEMENTS = {store: 2.5, load: 1.2, move: 0.6, qualified_access: 0.6, indexed_registers: 0.6, exchange: 1.2}
