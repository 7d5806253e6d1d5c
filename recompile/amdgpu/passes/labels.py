"""Give meaning to the labels and the names of reserved data that expansions use.

A label is a line such as `1:`. A branch to `1f` goes to the next one, and to `1b` to the last.
"""

from __future__ import annotations

from fatpack.recompile.amdgpu.isa.code import TAKES_ADDRESS, Code, Opcodes
from fatpack.recompile.amdgpu.isa.instruction import Instruction, Link, Reserved, instruction, linked
from fatpack.recompile.amdgpu.program import Block, Demand, Function

LABELS = Opcodes(r"\d:")
_ADDITIONS = Opcodes(r"s_add.*_u32")


def resolve_labels(function: Function) -> None:
    if marked := set(function.blocks_with(LABELS)):
        function.blocks = [part for it in function.blocks for part in (_split(it) if it in marked else [it])]


def _split(block: Block) -> list[Block]:
    exits, parts = (block.next, block.jump), {block: list[Instruction]()}
    last, block.jump = block, None
    passed: dict[str, Block] = {}
    waiting: dict[str, list[Block]] = {}

    def start_part(is_entered: bool) -> Block:
        part = Block(Code())
        parts[part], last.next = [], part if is_entered else None
        return part

    for each in block.code:
        if each.text[-1] == ":":
            last = passed[each.text[0]] = start_part(True) if parts[last] else last
            for branch in waiting.pop(each.text[0], ()):
                branch.jump = last
        elif each.opcode.is_branch and each.operands[0].integer is None:
            label, direction = each.operands[0][0], each.operands[0][1]
            parts[last].append(instruction(f"{each.name} 0"))
            if direction == "b":
                last.jump = passed[label]
            else:
                waiting.setdefault(label, []).append(last)
            last = start_part(not each.opcode.never_falls_through)
        else:
            parts[last].append(each)
    assert not waiting, f"no label {next(iter(waiting))} follows"
    last.next, last.jump = exits
    for part, code in parts.items():
        part.code = Code(code)
    return list(parts)


def link_reserved_data(function: Function) -> None:
    def link(each: Instruction) -> list[Instruction] | None:
        place, _, half = each.operands[2].partition("@")
        if not half:
            return None
        function.demand |= Demand(uses_reserved_data=True)
        return [linked(each, Link(Reserved[place], is_high_half=half == "hi"))]

    if function.has(TAKES_ADDRESS):
        function.substitute(_ADDITIONS, link)
