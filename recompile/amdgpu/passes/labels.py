"""Give meaning to the labels and the names of reserved data that expansions use.

A label is a line such as `1:`. A branch to `1f` goes to the next one, and to `1b` to the last.
"""

from __future__ import annotations

from fatpack.recompile.amdgpu.isa.instruction import Instruction, Link, Reserved, instruction, linked
from fatpack.recompile.amdgpu.program import Block, Function


def is_label(each: Instruction) -> bool:
    return each.text.endswith(":")


def _goes_to_label(each: Instruction) -> bool:
    return each.opcode.is_branch and each.operands[0][:-1].isdigit() and each.operands[0][-1] in "fb"


def resolve_labels(function: Function) -> None:
    marks = {each for each in set(function) if is_label(each) or _goes_to_label(each)}
    if marks:
        function.blocks = [
            part
            for block in function.blocks
            for part in ([block] if marks.isdisjoint(block.instructions) else _split(block, marks))
        ]


def _split(block: Block, marks: set[Instruction]) -> list[Block]:
    code, exits, parts = block.instructions, (block.next, block.jump), [block]
    block.instructions, block.jump = [], None
    passed: dict[str, Block] = {}
    waiting: dict[str, list[Block]] = {}
    for each in code:
        last = parts[-1]
        if each not in marks:
            last.instructions.append(each)
        elif is_label(each):
            if last.instructions:
                parts.append(Block([]))
                last.next = parts[-1]
            passed[each.text[:-1]] = parts[-1]
            for branch in waiting.pop(each.text[:-1], ()):
                branch.jump = parts[-1]
        else:
            label, direction = each.operands[0][:-1], each.operands[0][-1]
            last.instructions.append(instruction(f"{each.name} 0"))
            if direction == "b":
                last.jump = passed[label]
            else:
                waiting.setdefault(label, []).append(last)
            parts.append(Block([]))
            last.next = None if each.opcode.never_falls_through else parts[-1]
    assert not waiting, f"no label {next(iter(waiting))} follows"
    parts[-1].next, parts[-1].jump = exits
    return parts


def link_reserved_data(function: Function) -> bool:
    """Returns whether the function uses any."""
    links = {}
    for each in set(function):
        if "@" in each.text:
            place, _, half = each.operands[2].partition("@")
            links[each] = [linked(each, Link(Reserved[place], is_high_half=half == "hi"))]
    if links:
        function.substitute(links.get)
    return bool(links)
