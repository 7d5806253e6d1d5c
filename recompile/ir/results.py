"""Does a kernel in bitcode write any result, or does it only return, trap or print?"""

from __future__ import annotations

import re
from collections.abc import Mapping

from fatpack.core.errors import RefusedError
from fatpack.recompile.amdgpu.reading.results import REPORTING
from fatpack.recompile.ir import newer
from fatpack.recompile.toolchain import compiler

_NAME = r'(?:"[^"]*"|[\w.$-]+)'
_FUNCTION = re.compile(rf"^define [^@\n]*@({_NAME})(.*)\n((?:.*\n)*?)}}$", re.MULTILINE)
_VALUE = re.compile(rf"[%@]{_NAME}")
_DEFINITION = re.compile(rf"^  (%{_NAME}) = (.*)", re.MULTILINE)
# Each takes the text in which the address is the last value.
_WRITES = re.compile(
    r"^  (?:store (.*)|\S+ = (?:atomicrmw|cmpxchg) ([^,]*)|.*call void @llvm\.mem(?:cpy|move|set)([^,]*))",
    re.MULTILINE,
)
_CALL = re.compile(rf"\b(?:call|invoke) [^@\n]*?(?:@({_NAME})\(|$)", re.MULTILINE)
_WRITING_INTRINSIC = re.compile(r"store|atomic|scatter")
_STACK_OR_RUNTIME = re.compile(r"alloca |.*@llvm\.amdgcn\.implicitarg\.ptr")
_PRIVATE_OR_LDS = re.compile(r"addrspace\([35]\) [%@]\S+(, align.*| \w+, align.*)?$")


def writes_results(bitcode: bytes) -> dict[str, bool]:
    """By kernel. It is empty if LLVM cannot read the bitcode."""
    try:
        text = newer.as_text(bitcode).replace(" optnone", "")
        text = compiler.Compiler("", "").optimised(text, ())
    except RefusedError:
        return {}
    bodies = {match[1].strip('"'): match[3] for match in _FUNCTION.finditer(text)}
    return {name: _writes(name, bodies, set()) for name in compiler.kernel_names(text)}


def _writes(function: str, bodies: Mapping[str, str], seen: set[str]) -> bool:
    if function.startswith("llvm."):
        return bool(_WRITING_INTRINSIC.search(function))
    if REPORTING.match(function) or function in seen:
        return False
    if function not in bodies:  # Another object has it, or the call is indirect.
        return True
    seen.add(function)
    body = bodies[function]
    definitions = dict(_DEFINITION.findall(body))
    for write in map("".join, _WRITES.findall(body)):
        if not _PRIVATE_OR_LDS.search(write) and _is_programs(_VALUE.findall(write)[-1:], definitions):
            return True
    return any(_writes(callee.strip('"'), bodies, seen) for callee in _CALL.findall(body))


def _is_programs(pending: list[str], definitions: Mapping[str, str]) -> bool:
    """Whether an address comes from an argument or a variable."""
    seen = set(pending)
    while pending:
        definition = definitions.get(pending.pop())
        if definition is None:
            return True
        if not _STACK_OR_RUNTIME.match(definition):
            without_labels = re.sub(rf", %{_NAME} \]|@llvm\.{_NAME}|^getelementptr[^,]*", "", definition)
            pending += (new := set(_VALUE.findall(without_labels)) - seen)
            seen |= new
    return False
