"""The loops of a function, which is given as the successors of each block. The first block is its entry."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

Graph = Mapping[str, Sequence[str]]


def shared_headers(successors: Graph) -> dict[str, list[str]]:
    return {header: ends for header, ends in ways_back(successors).items() if len(ends) > 1}


def ways_back(successors: Graph) -> dict[str, list[str]]:
    """Each block that begins a loop, with those that lead back to it."""
    entry, ends = next(iter(successors)), dict[str, dict[str, None]]()
    path, seen = {entry: iter(successors[entry])}, {entry}
    while path:
        label = next(reversed(path))
        if (target := next(path[label], None)) is None:
            path.popitem()
        elif target in path:
            ends.setdefault(target, {})[label] = None
        elif target not in seen:
            seen.add(target)
            path[target] = iter(successors[target])
    return {header: list(it) for header, it in ends.items()}


def body(header: str, ends: Iterable[str], predecessors: Mapping[str, Iterable[str]]) -> set[str]:
    """The blocks of the loop that these ways back close."""
    return reached([header, *ends], {**predecessors, header: ()})


def reached(starts: Iterable[str], neighbours: Mapping[str, Iterable[str]]) -> set[str]:
    found, pending = set[str](), list(starts)
    while pending:
        if (label := pending.pop()) not in found:
            found.add(label)
            pending += neighbours[label]
    return found


def predecessors(successors: Graph) -> dict[str, set[str]]:
    before: dict[str, set[str]] = {label: set() for label in successors}
    for label, targets in successors.items():
        for target in targets:
            before[target].add(label)
    return before


def is_reducible(successors: Graph) -> bool:
    """Whether each loop has one entry. If so, merging blocks into their only predecessor leaves just one."""
    after = {label: set(targets) - {label} for label, targets in successors.items()}
    before = {label: it - {label} for label, it in predecessors(successors).items()}
    pending = list(after)
    while pending:
        if len(before.get(label := pending.pop(), ())) == 1:
            (owner,) = before.pop(label)
            after[owner].remove(label)
            for target in after.pop(label):
                before[target].remove(label)
                if target != owner:
                    before[target].add(owner)
                    after[owner].add(target)
                pending.append(target)
    return len(after) == 1
