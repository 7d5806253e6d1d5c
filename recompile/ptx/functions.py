"""Lower one function: its parameters, its statements and its result."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, partial

from fatpack.recompile.ptx import blocks, lowering, meetings, stragglers
from fatpack.recompile.ptx.builder import Value
from fatpack.recompile.ptx.constant_flow import ConstantFlow
from fatpack.recompile.ptx.denormals import DENORMAL_CONSTANT
from fatpack.recompile.ptx.errors import MalformedError, PtxError, UnsupportedError
from fatpack.recompile.ptx.frame import Frame, Memory, Needs, Setting
from fatpack.recompile.ptx.linking import Program
from fatpack.recompile.ptx.lowering.calls import pack, size_of, unpack
from fatpack.recompile.ptx.lowering.control import block_of
from fatpack.recompile.ptx.nesting import nest
from fatpack.recompile.ptx.site import Site
from fatpack.recompile.ptx.symbols import function_symbol, result_type, words_type
from fatpack.recompile.ptx.syntax import Function, Instruction, Label, Name, Scope, Variable
from fatpack.recompile.ptx.types import CONSTANT, PRED, TYPES


@dataclass(frozen=True)
class Lowered:
    head: str  # Up to its attributes.
    body: str
    needs: Needs


def kernel_head(kernel: Function) -> str:
    """Each argument is bytes of CUDA's size and alignment, so it lies where CUDA would put it."""
    for parameter in kernel.parameters:
        if parameter.space != "param" or not parameter.size:
            raise MalformedError("a kernel's parameter is in .param, and has a size", parameter.at)
    parameters = (
        f"ptr addrspace(4) byref([{it.size} x i8]) align {it.alignment} %p{at}"
        for at, it in enumerate(kernel.parameters)
    )
    return f"define protected amdgpu_kernel void {function_symbol(kernel, False)}({', '.join(parameters)})"


def lower_function(program: Program, function: Function, setting: Setting) -> Lowered:
    assert function.body is not None
    frame = Frame(program.home(function), function, setting)
    site = Site(frame, Instruction(function.at, function.name, (), None))
    head = _enter_kernel(frame) if function.is_kernel else _enter_function(site)
    flow = ConstantFlow(function.body, guesses=True) if setting.flushes else None
    _lower_scope(frame, function.body, flow.reached_by(DENORMAL_CONSTANT) if flow else set())
    builder = frame.builder
    builder.fall_into(blocks.RETURN, True)
    meetings.finish(frame)
    builder.do("ret void" if function.is_kernel else f"ret {_results(site)}")
    body, met_in = blocks.split(builder.text()), cache(partial(meetings.in_callee, program, frame.module))
    nest(body, frame.sources, met_in)
    if function.is_kernel:
        stragglers.order(frame, body, met_in)
    return Lowered(head, blocks.joined(body), frame.needs)


def _results(site: Site) -> Value:
    frame, variables = site.frame, site.frame.function.results
    result = Value(result_type(frame, [size_of(it) for it in variables]), "poison")
    parts = [frame.builder.get(frame.missed), *(pack(site, Name(it.name), size_of(it)) for it in variables)]
    for at, part in enumerate(parts):
        result = frame.builder.make(result.type, f"insertvalue {result}, {part}, {at}")
    return result


def _enter_kernel(frame: Frame) -> str:
    for at, parameter in enumerate(frame.function.parameters):
        if parameter.type not in TYPES:
            raise UnsupportedError("textures and surfaces have no translation", parameter.at)
        frame.bind(parameter.name, Memory(Value("ptr addrspace(4)", f"%p{at}"), CONSTANT, parameter))
    meetings.start(frame, "0")
    return kernel_head(frame.function)


def _enter_function(site: Site) -> str:
    frame, function = site.frame, site.frame.function
    for variable in (*function.results, *function.parameters):
        frame.declare(variable)
    arguments = [Value(words_type(size_of(it)), f"%p{at}") for at, it in enumerate(function.parameters)]
    for parameter, argument in zip(function.parameters, arguments, strict=True):
        unpack(site, Name(parameter.name), argument)
    arguments.insert(0, Value(frame.missed.type, "%missed"))
    meetings.start(frame, arguments[0].text)
    result, symbol = (
        result_type(frame, [size_of(it) for it in function.results]),
        function_symbol(function, frame.setting.flushes),
    )
    return f"define internal {result} {symbol}({', '.join(map(str, arguments))})"


def _lower_scope(frame: Frame, scope: Scope, doubtful: set[int]) -> None:
    with frame.entering(scope):
        for statement in scope.statements:
            if isinstance(statement, Instruction):
                frame.meets_denormal_constant = statement.at in doubtful
                _lower_instruction(frame, statement)
            elif isinstance(statement, Label):
                frame.builder.fall_into(block_of(statement), True)
            elif isinstance(statement, Variable):
                frame.declare(statement)
            elif isinstance(statement, Scope):
                _lower_scope(frame, statement, doubtful)


def _lower_instruction(frame: Frame, instruction: Instruction) -> None:
    site = Site(frame, instruction)
    try:
        if instruction.guard is None or site.opcode == "bra":
            lowering.lower(site)
        else:
            with frame.builder.only_if(site.read(instruction.guard, PRED)):
                lowering.lower(site)
    except PtxError as error:
        if isinstance(error, UnsupportedError):
            error.reason = f"`{instruction.mnemonic}`: {error.reason}"
        error.at = instruction.at
        raise
