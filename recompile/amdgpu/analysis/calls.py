"""Which functions each kernel may come to run."""

from __future__ import annotations

from collections.abc import Sequence

from fatpack.recompile.amdgpu.analysis.values import trace_values, values_in
from fatpack.recompile.amdgpu.isa.code import TRANSFERS
from fatpack.recompile.amdgpu.isa.instruction import Link
from fatpack.recompile.amdgpu.program import Function, reachable

_RETURN_ADDRESS = "s[30:31]"


def reachable_functions(functions: Sequence[Function]) -> dict[Function, list[Function]]:
    """For each kernel, the functions that it may call. A call through a pointer may reach any."""
    called = {function.address: function for function in functions if function.kernel is None}
    kernels = [function for function in functions if function.kernel]
    if not called:
        return {kernel: [] for kernel in kernels}
    callees = {it: set(called) if _calls_through_pointer(it) else it.references for it in functions}

    def reach(kernel: Function) -> list[Function]:
        found = reachable(callees[kernel], lambda address: callees[called[address]])
        return [called[address] for address in sorted(found)]

    return {kernel: reach(kernel) for kernel in kernels}


def _calls_through_pointer(function: Function) -> bool:
    for block, index, known in trace_values(function) if function.has(TRANSFERS) else ():
        if (each := block.code[index]).leaves_function:
            destination = each.operands[-1]
            is_return = not each.opcode.is_call and destination == _RETURN_ADDRESS
            if not is_return and not all(isinstance(half, Link) for half in values_in(known, destination)):
                return True
    return False
