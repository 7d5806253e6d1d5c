"""Which functions each kernel may come to run."""

from __future__ import annotations

from collections.abc import Sequence

from fatpack.recompile.amdgpu.analysis.values import Known, trace_values, values_in
from fatpack.recompile.amdgpu.isa.code import TRANSFERS
from fatpack.recompile.amdgpu.isa.instruction import Instruction, Link
from fatpack.recompile.amdgpu.program import Function

_RETURN_ADDRESS = "s[30:31]"


def reachable_functions(functions: Sequence[Function]) -> dict[Function, list[Function]]:
    """For each kernel, the functions that it may call. A call through a pointer may reach any."""
    called = {function.address: function for function in functions if function.kernel is None}
    kernels = [function for function in functions if function.kernel]
    if not called:
        return {kernel: [] for kernel in kernels}
    callees = {it: set(called) if _calls_through_pointer(it) else it.references for it in functions}

    def reach(kernel: Function) -> list[Function]:
        found, pending = set(), list(callees[kernel])
        while pending:
            address = pending.pop()
            if address not in found:
                found.add(address)
                pending += callees[called[address]]
        return [called[address] for address in sorted(found)]

    return {kernel: reach(kernel) for kernel in kernels}


def _calls_through_pointer(function: Function) -> bool:
    if not function.has(TRANSFERS):
        return False
    return any(
        block.code[index].leaves_function and not _is_direct_or_return(block.code[index], known)
        for block, index, known in trace_values(function)
    )


def _is_direct_or_return(transfer: Instruction, known: Known) -> bool:
    destination = transfer.operands[-1]
    if not transfer.opcode.is_call and destination == _RETURN_ADDRESS:
        return True
    return all(isinstance(half, Link) for half in values_in(known, destination))
