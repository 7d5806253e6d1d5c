"""Write a stand-in's functions as LLVM IR, at about the level of C."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeAlias

from llvmlite import ir

from fatpack.recompile.standin.table import Field, Library, table

Value: TypeAlias = Any  # llvmlite has no annotations.
Type: TypeAlias = Any
VOID, CHAR, INT, SIZE, PTR = ir.VoidType(), ir.IntType(8), ir.IntType(32), ir.IntType(64), ir.PointerType()
NULL = ir.Constant(PTR, None)
_STANDARD_ERROR = 2
_LAYOUT = (
    1  # Of what `Unit.common` holds. Ports outlive a release of fatpack, so any change needs a new number.
)


class Copied(ir.PointerType):  # type: ignore[misc]
    """A parameter that is a large record. It is passed on the stack, and the body gets its address."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.pointee = ir.ArrayType(SIZE, size // 8)


class Unit:
    """One stand-in, while it is being written."""

    def __init__(self, library: Library, major: int, capability: int) -> None:
        self.library, self.major, self.capability = library, major, capability
        self.module = ir.Module("stand-in")
        self.hip_calls: list[tuple[tuple[str, ...], Type]] = []  # For tests to check against the headers.

    def variable(self, name: str, kind: Type = PTR) -> Value:
        """It starts as zero."""
        return self._global(name, ir.Constant(kind, None))

    def common(self, name: str, kind: Type = PTR) -> Value:
        """A variable that all stand-ins for one library of NVIDIA's share, whatever capability each shows."""
        words = f"fatpack{_LAYOUT} {self.library.title} {self.major} {name}"
        found = self.variable(re.sub(r"\W", "_", words), kind)
        found.linkage = ""
        return found

    def text(self, words: str) -> Value:
        content = bytearray(words.encode() + b"\0")
        found = self._global(f"text {words}", ir.Constant(ir.ArrayType(CHAR, len(content)), content))
        found.global_constant = True
        return found

    def _global(self, name: str, content: Value) -> Value:
        if name not in self.module.globals:
            made = ir.GlobalVariable(self.module, content.type, name)
            made.linkage, made.initializer, made.type = "private", content, PTR
        return self.module.globals[name]

    def define(self, name: str, kind: Type, write: Callable[..., Value]) -> Value:
        """Once for each name. `write` takes a `Body` and the arguments, and a result that it omits is 0."""
        if name not in self.module.globals:
            function = ir.Function(self.module, kind, name)
            function.linkage = "internal"
            function.attributes.add("uwtable")
            for each in function.args:
                if isinstance(each.type, Copied):
                    each.add_attribute("byval")
            body = Body(self, function)
            result = write(body, *function.args)
            if not body.block.is_terminated:
                body.give(result)
        return self.module.globals[name]


class Body(ir.IRBuilder):  # type: ignore[misc]
    """An argument may be a Python value: an int is a C int, or has the other operand's type."""

    def __init__(self, unit: Unit, function: Value) -> None:
        super().__init__(function.append_basic_block())
        self.unit = unit
        self.is_per_thread = False  # Whether its default stream is its thread's own.
        self.known_as = "a call"  # Or the name by which programs call it.
        self.concludes: Callable[..., None] | None = None  # Called with that name, and each result.

    def value(self, given: Value, kind: Type = INT) -> Value:
        if isinstance(given, str):
            return self.unit.text(given)
        if isinstance(given, int):
            return ir.Constant(SIZE, given).inttoptr(PTR) if kind == PTR else ir.Constant(kind, given)
        return given

    def give(self, result: Value = None) -> None:
        kind = self.function.ftype.return_type
        if self.concludes and result is not None:
            self.shared(self.concludes, VOID, self.known_as, result)
        if kind == VOID:
            self.ret_void()
        else:
            self.ret(self.value(0 if result is None else result, kind))

    def c(self, name: str, gives: Type, *arguments: Value, fixed: int | None = None) -> Value:
        """Call the C library. Only a function like printf has a number of `fixed` parameters."""
        values = [self.value(each) for each in arguments]
        if name not in self.module.globals:
            kind = ir.FunctionType(gives, [each.type for each in values[:fixed]], var_arg=fixed is not None)
            ir.Function(self.module, kind, name).attributes.add("nonlazybind")
        return self.call(self.module.globals[name], values)

    def shared(self, write: Callable[..., Value], gives: Type, *arguments: Value) -> Value:
        """Call a function of the stand-in's own, which is written on first use."""
        values = [self.value(each) for each in arguments]
        kind = ir.FunctionType(gives, [each.type for each in values])
        return self.call(self.unit.define(write.__name__.lstrip("_"), kind, write), values)

    def pointer_to(self, function: Value) -> Value:
        """llvmlite gives a function a typed pointer, which it lets nothing else stand for."""
        return self.inttoptr(self.ptrtoint(function, SIZE), PTR)

    def say(self, message: str, *arguments: Value) -> None:
        self.c("dprintf", INT, _STANDARD_ERROR, f"fatpack: {message}\n", *arguments, fixed=2)

    def test(self, left: Value, relation: str, right: Value) -> Value:
        return self.icmp_unsigned(relation, left, self.value(right, left.type))

    def is_set(self, value: Value) -> Value:
        return self.test(value, "!=", 0)

    def is_unset(self, value: Value) -> Value:
        return self.test(value, "==", 0)

    def is_one_of(self, value: Value, *names: str) -> Value:
        return self.is_set(self.chosen(value, dict.fromkeys(map(number, names), 1), 0))

    def give_if(self, condition: Value, result: Value = None) -> None:
        with self.if_then(condition):
            self.give(result)

    def require(self, condition: Value, error: str = "") -> None:
        """Otherwise the function fails, by default because an argument is invalid."""
        self.give_if(self.not_(condition), number(error or self.unit.library.invalid))

    def require_known(self, condition: Value, value: Value) -> None:
        """NVIDIA's library may take the value, so the program may not look at the status."""
        with self.if_then(self.not_(condition)):
            self.say(
                "%s failed, because the value %d is invalid, or not supported on AMD GPUs",
                self.known_as,
                self.trunc(value, INT),
            )
            self.give(number(self.unit.library.invalid))

    def require_pointers(self, *pointers: Value) -> None:
        for each in pointers:
            self.require(self.is_set(each))

    def check(self, status: Value) -> None:
        self.give_if(self.is_set(status), status)

    def chosen(self, key: Value, choices: Mapping[int, Value], otherwise: Value, kind: Type = INT) -> Value:
        result = self.value(otherwise, kind)
        for case, choice in choices.items():
            result = self.select(self.test(key, "==", case), self.value(choice, kind), result)
        return result

    @contextmanager
    def loop(
        self, first: Value, goes_on: Callable[[Value], Value], step: Callable[[Value], Value]
    ) -> Iterator[Value]:
        before, head = self.block, self.append_basic_block()
        self.branch(head)
        self.position_at_end(head)
        current = self.phi(first.type)
        current.add_incoming(first, before)
        inside, after = self.append_basic_block(), self.append_basic_block()
        self.cbranch(goes_on(current), inside, after)
        self.position_at_end(inside)
        yield current
        current.add_incoming(step(current), self.block)
        self.branch(head)
        self.position_at_end(after)

    @contextmanager
    def each_below(self, count: Value) -> Iterator[Value]:
        zero, one = count.type(0), count.type(1)
        with self.loop(zero, lambda n: self.test(n, "<", count), lambda n: self.add(n, one)) as index:
            yield index

    def local(self, size: int) -> Value:
        """Zeros on the stack."""
        with self.goto_block(self.function.entry_basic_block):
            self.position_at_start(self.block)
            room = self.alloca(CHAR, size)
        room.align, room.type = 8, PTR
        self.clear(room, size)
        return room

    def allocated(self, size: int) -> Value:
        """Zeros on the heap, for a record so small that a program cannot go on without it."""
        room = self.c("calloc", PTR, SIZE(1), SIZE(size))
        with self.if_then(self.is_unset(room)):
            self.say("out of memory")
            self.c("abort", VOID)
        return room

    def of_thread(self, name: str) -> Value:
        """A pointer of the calling thread's own, whose key was made as the first stand-in was loaded."""
        return self.c("pthread_getspecific", PTR, self.read(self.unit.common(name, INT), INT))

    def set_of_thread(self, name: str, pointer: Value) -> None:
        self.c("pthread_setspecific", INT, self.read(self.unit.common(name, INT), INT), pointer)

    def clear(self, pointer: Value, size: int) -> None:
        self.c("memset", PTR, pointer, 0, SIZE(size))

    def at(self, pointer: Value, offset: Value) -> Value:
        return self.gep(pointer, [self.value(offset, SIZE)], source_etype=CHAR)

    def read(self, pointer: Value, kind: Type) -> Value:
        return self.load(pointer, align=1, typ=kind)

    def write(self, pointer: Value, value: Value) -> None:
        self.store(self.value(value), pointer, align=1)

    def get(self, record: Value, field: Field, kind: Type = None) -> Value:
        return self.read(self.at(record, field.offset), kind or _kind_of(field))

    def put(self, record: Value, field: Field, value: Value) -> None:
        self.write(self.at(record, field.offset), self.value(value, _kind_of(field)))


def _kind_of(field: Field) -> Type:
    return ir.IntType(8 * field.size)


def number(name: str) -> int:
    """Of a constant of CUDA's."""
    return table().named[name].number


def hip_number(name: str) -> int:
    """Of HIP's counterpart of a constant of CUDA's."""
    return table().named[name].hip_number


def fields(*sizes: int) -> list[Field]:
    """For a record of the stand-in's own. Each has a word, so the record's size is easy to tell."""
    return [Field(8 * index, size) for index, size in enumerate(sizes)]
