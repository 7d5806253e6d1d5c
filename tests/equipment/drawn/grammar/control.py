"""Assignments, branches and loops, both uniform and divergent."""

from tests.equipment.drawn.grammar.expressions import condition, expression, value
from tests.equipment.drawn.grammar.scope import Variable, indented
from tests.equipment.drawn.grammar.types import U32

_DEEPEST = 3


def assignment(scope):
    type, is_uniform = scope.any_type(), scope.is_converged and scope.chance(scope.draft.uniform_share)
    drawn, result = value(scope, type, is_uniform), scope.result(type, is_uniform)
    if scope.chance(0.4):
        return [f"{result} = {drawn};"]
    # The old value goes into the new one, so that earlier statements are not dead.
    if not type.is_float:
        return [f"{result} ^= {drawn};"]
    if scope.chance(0.5):
        return [f"{result} += {drawn};"]
    return [f"{result} = fused({drawn}, {expression(scope, type, 0, is_uniform)}, {result});"]


def _may_nest(scope):
    return scope.depth < _DEEPEST and scope.draft.statements_left > 0


def branch(scope):
    if not _may_nest(scope):
        return None
    is_uniform = scope.chance(0.3)
    lines = [f"if {condition(scope, is_uniform)} {{"]
    with scope.nested(is_uniform):
        lines += scope.block()
        lines += ["} else {", *scope.block()] if scope.chance(0.4) else []
    return [*lines, "}"]


def switch(scope):
    if not _may_nest(scope):
        return None
    is_uniform = scope.chance(0.4)
    lines = [f"switch ({expression(scope, U32, 1, is_uniform)} & 3) {{"]
    with scope.nested(is_uniform):
        for label in ("case 0", "case 2", "default"):
            lines += [f"{label}: {{", *indented(scope.statement()), "}", *["break;"] * scope.chance(0.7)]
    return [*lines, "}"]


def loop(scope):
    if not _may_nest(scope):
        return None
    is_uniform, name = scope.chance(0.45), scope.draft.name("turn")
    turns = (
        f"({expression(scope, U32, 1, is_uniform)} & {1 if scope.depth else 3}) + {int(scope.chance(0.8))}"
    )
    lines = ['_Pragma("nounroll")'] * scope.chance(0.7)
    lines += [f"for (u32 {name} = 0, {name}s = {turns}; {name} < {name}s; ++{name}) {{"]
    with scope.nested(is_uniform, Variable(name, U32, is_uniform, is_constant=True)):
        lines += scope.block()
        if scope.chance(0.35):
            exit = scope.random.choice(["break", "continue"])
            lines += [f"    if {condition(scope, is_uniform)} {exit};", *scope.block()]
    return [*lines, "}"]


STATEMENTS = {branch: 2.5, loop: 1.8, switch: 0.4}
