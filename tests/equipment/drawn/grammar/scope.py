"""One function while it is drawn: its variables, its arrays, and where its control flow stands."""

from contextlib import contextmanager
from dataclasses import dataclass

from tests.equipment.drawn.grammar.program import INPUT_LENGTH
from tests.equipment.drawn.grammar.types import Type


@dataclass(frozen=True)
class Variable:
    name: str
    type: Type
    is_uniform: bool  # Over the workgroup.
    is_constant: bool = False


@dataclass(frozen=True)
class Array:
    """Memory that only one work-item uses. The length is a power of two."""

    name: str
    type: Type
    length: int
    space: str  # private, lds, global, or flat for a pointer that may reach several.
    members: tuple[tuple[str, Type], ...]  # What may follow an element, such as ".m1" or "", and its type.


def indented(lines):
    return [f"    {line}" for line in lines]


class Scope:
    def __init__(self, draft, is_kernel):
        self.draft, self.random, self.is_kernel = draft, draft.random, is_kernel
        self.variables, self.arrays = [], []
        self.opening, self.closing = [], []  # What comes before and after the drawn statements.
        self.is_converged = is_kernel  # Whether the whole workgroup is here together.
        self.depth = 0

    def chance(self, share):
        return self.random.random() < share

    def any_type(self):
        return self.random.choice(self.draft.palette)

    def input_element(self, type, is_uniform):
        offset = self.random.randrange(INPUT_LENGTH // 2)
        if is_uniform and self.is_kernel and self.chance(0.5):
            return "arguments." + self.draft.arguments.add(self.draft.name("argument"), type)
        return f"{self.draft.input(type)}[{'GROUP' if is_uniform else 't'} + {offset}]"

    def variable(self, type, is_uniform):
        """One that is there, or a new one that starts from an input."""
        known = [each for each in self.variables if (each.type, each.is_uniform) == (type, is_uniform)]
        if known and self.chance(1 - 0.5 ** len(known)):
            return self.random.choice(known)
        variable = Variable(self.draft.name("uniform" if is_uniform else "value"), type, is_uniform)
        self.opening.append(f"{type} {variable.name} = {self.input_element(type, is_uniform)};")
        self.variables.append(variable)
        return variable

    def result(self, type, is_uniform=False):
        """The name of a variable to assign to. Its last value goes to the record."""
        while (variable := self.variable(type, is_uniform)).is_constant:
            pass
        if variable.name not in self.draft.record.fields:
            self.closing.append(f"mine->{self.draft.record.add(variable.name, type)} = {variable.name};")
        return variable.name

    @contextmanager
    def nested(self, is_uniform, counter=None):
        was_converged, counters = self.is_converged, [counter] if counter else []
        self.is_converged, self.depth = was_converged and is_uniform, self.depth + 1
        self.variables += counters
        yield
        self.variables = [each for each in self.variables if each not in counters]
        self.is_converged, self.depth = was_converged, self.depth - 1

    def statement(self):
        """Its lines. A kind of statement that cannot stand here gives None."""
        kinds, weights = zip(*self.draft.statements.items(), strict=True)
        self.draft.statements_left -= 1
        while (lines := self.random.choices(kinds, weights)[0](self)) is None:
            pass
        return lines

    def block(self):
        count = self.random.randint(1, 2) if self.draft.statements_left > 1 else 1
        return indented(line for _ in range(count) for line in self.statement())

    def remaining_statements(self):
        lines = self.statement()
        while self.draft.statements_left > 0:
            lines += self.statement()
        return lines

    def enclose(self, body):
        return indented([*self.opening, *body, *self.closing])
