"""Link the modules of a program that was compiled in parts, as `nvcc -rdc` does it."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from fatpack.recompile.ptx.errors import MalformedError, UnsupportedError
from fatpack.recompile.ptx.syntax import Function, Module, Variable

Item = Function | Variable
_STRENGTHS = {"weak": 0, "common": 1, "visible": 2}


@dataclass(frozen=True)
class Program:
    """In each module, a name stands for its definition, whichever module has that."""

    modules: tuple[Module, ...]

    def home(self, item: Item) -> Module:
        """The module that gives the names in it their meaning."""
        return self.modules[bisect_right(self.modules, item.at, key=lambda it: it.at) - 1]

    @property
    def functions(self) -> list[Function]:
        return list(dict.fromkeys(it for module in self.modules for it in module.functions.values()))

    @property
    def variables(self) -> list[Variable]:
        return list(dict.fromkeys(it for module in self.modules for it in module.variables.values()))


def link(modules: Sequence[Module]) -> Program:
    exported = _exports(modules)
    private = [it for it in dict.fromkeys(it for _, it in _named(modules)) if not it.linkage]
    private = [it for it in private if not it.has_namesakes]
    uses = Counter([*exported, *(it.name for it in private)])
    renamed = {it: _set_apart(it) for it in private if uses[it.name] > 1}

    def meaning(name: str, item: Item) -> Item:
        if not item.linkage:
            return renamed.get(item, item)
        found = exported.get(item.name if _is_definition(item) else name, item)
        if _kind(found) != _kind(item):
            raise MalformedError(f"{name} is {_kind(item)} here, and {_kind(found)} elsewhere", item.at)
        return found

    def linked(module: Module) -> Module:
        items = {name: meaning(name, it) for name, it in _named([module])}
        return replace(
            module,
            variables={name: it for name, it in items.items() if isinstance(it, Variable)},
            functions={name: it for name, it in items.items() if isinstance(it, Function)},
        )

    return Program(tuple(map(linked, modules)))


def _named(modules: Sequence[Module]) -> Iterator[tuple[str, Item]]:
    for module in modules:
        yield from module.variables.items()
        yield from module.functions.items()


def _exports(modules: Sequence[Module]) -> dict[str, Item]:
    exported: dict[str, Item] = {}
    for name, item in _named(modules):
        if item.linkage and _is_definition(item):
            rival = exported.setdefault(name, item)
            if rival is not item and rival.linkage == item.linkage == "visible":
                raise MalformedError(f"{name} is defined twice", item.at)
            exported[name] = max(rival, item, key=_rank)
    return exported


def _is_definition(item: Item) -> bool:
    return item.linkage != "extern" and (isinstance(item, Variable) or item.body is not None)


def _rank(item: Item) -> tuple[int, int]:
    """Of equals the first is taken."""
    is_common = isinstance(item, Variable) and item.linkage == "common"
    return _STRENGTHS[item.linkage], item.size if isinstance(item, Variable) and is_common else 0


def _kind(item: Item) -> str:
    if isinstance(item, Variable):
        return f"in .{item.space}"
    return "a kernel" if item.is_kernel else "a function"


def _set_apart(item: Item) -> Item:
    """No such item keeps the name, so the host cannot find the wrong one by it."""
    if isinstance(item, Function) and item.is_kernel:
        raise UnsupportedError(f"two of its modules each have their own kernel {item.name}", item.at)
    return replace(item, has_namesakes=True)
