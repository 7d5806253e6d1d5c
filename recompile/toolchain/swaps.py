"""Find the functions in which LLVM 22 may have merged moves on both sides of a call into one swap.

It overlooks the registers that a call or inline assembly writes (LLVM's pull request 192220). The step cannot
be turned off by itself, but it is left out for a function that is not optimised.
"""

from __future__ import annotations

import re
from collections.abc import Collection

from fatpack.formats.device.code_object import read_code_object
from fatpack.formats.source import Source

_CALL = re.compile(r'\b(call|invoke) (?![^"%@]* @llvm\.)')
_NAME = re.compile(r'@"?(.*?)"?\(')
_GROUP = re.compile(r"\n  attributes (#\d+) = \{(.*) \}")
_FROM_ATTRIBUTES = re.compile(r"(?: (#\d+))?((?: (?:section|comdat|align|personality|!)[^%]*)? \{)$")
_AGAINST_OPTNONE = re.compile(r" (alwaysinline|minsize|optdebug|optsize)\b")
# The last three bytes of `v_swap_b32` or `v_swap_b16`. gfx8 has neither.
_SWAP_ON_GCN, _SWAP_ON_RDNA = rb"(?s)\xa3(?=.[\x7e\x7f])", rb"(?s)[\xcb\xcd](?=.[\x7e\x7f])"


def has_calls(body: str) -> bool:
    return _CALL.search(body) is not None


def suspects(heads: Collection[str], image: bytes) -> set[str]:
    """Those of these `define` lines whose function has a swap. A constant that looks like one counts too."""
    code = read_code_object(Source.of_bytes("LLVM's output", image))
    swap = _SWAP_ON_RDNA if code.target.processor.startswith("gfx1") else _SWAP_ON_GCN
    places = [
        (code.sections.index(section), section.address + found.start())
        for section in code.code_sections
        for found in re.finditer(swap, code.content(section).read())
        if found.start() % 4 == 1
    ]
    clear = {
        name
        for name, it in code.symbols
        if not any(section == it.section_index and 0 <= at - it.value < it.size for section, at in places)
    }
    return {it for it in heads if places and _NAME.findall(it)[0] not in clear}


def unoptimised(text: str, heads: Collection[str]) -> str:
    """The module, with these functions marked so. Others may share their group, so it is spelt out."""
    groups = dict(_GROUP.findall(text))

    def marked(end: re.Match[str]) -> str:
        return f" noinline optnone{_AGAINST_OPTNONE.sub('', groups.get(end[1], ''))}{end[2]}"

    for head in heads:
        text = text.replace(head, _FROM_ATTRIBUTES.sub(marked, head))
    return text
