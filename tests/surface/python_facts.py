"""Prints what the `fatpack` on the path exports, one fact to a line.

A class that is not exported may be renamed or moved, so it is known only by its fields.
"""

import collections.abc
import dataclasses
import enum
import inspect
import types
import typing

import msgspec

import fatpack

EXPORTED = {name: getattr(fatpack, name) for name in fatpack.__all__}


def is_exported(kind):
    return any(kind is each for each in EXPORTED.values())


def is_record(kind):
    return isinstance(kind, type) and (dataclasses.is_dataclass(kind) or issubclass(kind, msgspec.Struct))


def is_enum(kind):
    return isinstance(kind, type) and issubclass(kind, enum.Enum)


def is_union(kind):
    return typing.get_origin(kind) in (typing.Union, types.UnionType)


def bound(kind, bindings):
    """With its type variables replaced."""
    if isinstance(kind, typing.TypeVar):
        return bindings.get(kind, typing.Any)
    variables = getattr(kind, "__parameters__", ()) if typing.get_origin(kind) else ()
    return kind[tuple(bound(each, bindings) for each in variables)] if variables else kind


def fields_of(kind):
    """Their types. Those of a generic base are as this class binds them."""
    origin = typing.get_origin(kind) or kind
    bindings = dict(zip(getattr(origin, "__parameters__", ()), typing.get_args(kind), strict=False))
    found, hints = {}, typing.get_type_hints(origin)
    for base in vars(origin).get("__orig_bases__", origin.__bases__):
        if is_record(typing.get_origin(base) or base):
            found |= fields_of(bound(base, bindings))
    return found | {name: bound(hints[name], bindings) for name in inspect.get_annotations(origin)}


def spelled(kind):
    origin, arguments = typing.get_origin(kind) or kind, typing.get_args(kind)
    if is_union(kind):
        return " | ".join(sorted(map(spelled, arguments)))
    if origin is typing.Annotated:
        return spelled(arguments[0])
    if is_exported(kind):
        return kind.__name__
    if is_record(origin):
        return "Report" if issubclass(origin, fatpack.Report) else "record"
    if is_enum(kind):
        return "enum of str" if issubclass(kind, str) else "enum"
    if getattr(kind, "_is_protocol", False):
        *taken, given = map(spelled, typing.get_type_hints(kind.__call__).values())
        return f"Callable[[{', '.join(taken)}], {given}]"
    if isinstance(kind, list):
        return f"[{', '.join(map(spelled, kind))}]"
    name = {type(None): "None", ...: "..."}.get(origin) or getattr(origin, "__name__", repr(origin))
    return f"{name}[{', '.join(map(spelled, arguments))}]" if arguments else name


def members(path, kind):
    """All that can be reached from a value of this type."""
    origin = typing.get_origin(kind) or kind
    if is_enum(origin):
        yield from (f"{path} may be {each.name} = {each.value!r}" for each in kind)
    if is_record(origin):
        for name, field in fields_of(kind).items():
            yield from value(f"{path}.{name}", field)
        if issubclass(origin, msgspec.Struct):
            renamed = (each for each in msgspec.structs.fields(origin) if each.name != each.encode_name)
            yield from (f"{path}.{each.name} is {each.encode_name} in JSON" for each in renamed)
    if is_record(origin) or is_enum(origin):
        for name, member in inspect.getmembers(origin, lambda it: isinstance(it, property)):
            if not name.startswith("_"):
                yield from value(f"{path}.{name}", typing.get_type_hints(member.fget)["return"])
        return
    is_container = isinstance(origin, type) and issubclass(origin, collections.abc.Iterable)
    for each in typing.get_args(kind):
        if not is_exported(each):
            yield from members(path + "[]" * is_container, each)


def value(path, kind):
    yield f"{path}: {spelled(kind)}"
    if not is_exported(kind):
        yield from members(path, kind)


def parameters(name, function, hints):
    """A parameter may come to accept more, and new ones may follow if they have defaults."""
    found = inspect.signature(function).parameters.values()
    yield f"{name}() needs only: {', '.join(each.name for each in found if each.default is each.empty)}"
    for place, each in enumerate(found):
        subject, kind = f"{name}({each.name})", hints[each.name]
        yield f"{subject} is {each.kind.description}" + f", at {place}" * (each.kind is not each.KEYWORD_ONLY)
        if each.default is not each.empty:
            yield f"{subject} defaults to {'a function' if callable(each.default) else repr(each.default)}"
        for choice in typing.get_args(kind) if is_union(kind) else [kind]:
            yield f"{subject} accepts {spelled(choice)}"


def exported_class(name, kind):
    bases = (base for base in kind.__mro__[1:-1] if is_exported(base) or base.__module__ == "builtins")
    yield from (f"{name} is a kind of {base.__name__}" for base in bases)
    yield from members(name, kind)
    if is_record(kind):
        yield from parameters(name, kind, fields_of(kind))
        yield from [f"{name} is hashable"] * (kind.__hash__ is not None)
    if issubclass(kind, Exception):
        yield from parameters(name, kind, typing.get_type_hints(kind.__init__))
        error = kind("words", "a-code")
        for field in ("exit_code", "status", "default_code", "message", "code"):
            if hasattr(error, field):
                yield f"{name}('words', 'a-code').{field} = {getattr(error, field)!r}"


def facts():
    yield f"__version__: {type(fatpack.__version__).__name__}"
    yield from (f"Status.{each.name}.exit_code = {each.exit_code}" for each in fatpack.Status)
    for name, exported in EXPORTED.items():
        if isinstance(exported, type):
            yield from exported_class(name, exported)
        else:
            hints = typing.get_type_hints(exported)
            yield from parameters(name, exported, hints)
            yield from value(f"{name}()", hints["return"])


if __name__ == "__main__":
    print(*facts(), sep="\n")
