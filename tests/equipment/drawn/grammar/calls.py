"""Functions that are not inlined, called by name, through a pointer, or by themselves."""

from dataclasses import replace

from tests.equipment.drawn.grammar import memory, pressure
from tests.equipment.drawn.grammar.expressions import condition, expression, index
from tests.equipment.drawn.grammar.scope import Scope, Variable


def _define(draft, result, parameters, array, is_recursive=False):
    """The name of a new function. `array` is the model of one that it gets a pointer to."""
    scope, name = Scope(draft, is_kernel=False), draft.name("function")
    scope.depth = 1
    scope.variables += [Variable(draft.name("parameter"), type, is_uniform=False) for type in parameters]
    declared = ["const Inputs *in", "Record *mine", "u32 t", "u32 depth"]
    declared += [f"{each.type} {each.name}" for each in scope.variables]
    passed = ["in", "mine", "t", "depth - 1", *(each.name for each in scope.variables)]
    if array:
        scope.arrays.append(replace(array, name="given", space="flat"))
        declared, passed = [*declared, f"{array.type} *given"], [*passed, "given"]
    body = scope.statement()
    body += memory.store(scope) if array else []
    if is_recursive:
        body.append(f"if (depth) {scope.result(result)} = {name}({', '.join(passed)});")
    returned = f"    return {expression(scope, result, 1)};"
    pressure.perhaps_apply(scope, share=0.1)
    head = f"FUNCTION {result} {name}({', '.join(declared)}) {{"
    draft.definitions.append("\n".join([head, *scope.enclose(body), returned, "}"]))
    return name


def call(scope):
    if scope.draft.statements_left <= 0 or not (scope.is_kernel or scope.chance(0.3)):
        return None
    draft, result = scope.draft, scope.any_type()
    parameters = [result, *(scope.any_type() for _ in range(scope.random.randint(0, 2)))]
    array = memory.any_array(scope) if scope.chance(0.35) else None
    kind = scope.random.choices(["named", "recursive", "chosen", "listed"], (6, 1, 1.5, 1.5))[0]
    callee = _define(draft, result, parameters, array, is_recursive=kind == "recursive")
    if kind in ("chosen", "listed"):
        other = _define(draft, result, parameters, array)
        if kind == "chosen":
            callee = f"({condition(scope, scope.chance(0.5))} ? {callee} : {other})"
        else:
            table = draft.name("functions")
            draft.definitions.append(f"GLOBAL decltype(&{callee}) {table}[] = {{{callee}, {other}}};")
            callee = f"{table}[{index(scope, 2)}]"
    arguments = ["in", "mine", "t", "t & 1", *(expression(scope, type, 0) for type in parameters)]
    arguments += [array.name] if array else []
    return [f"{scope.result(result)} = {callee}({', '.join(arguments)});"]


STATEMENTS = {call: 2}
