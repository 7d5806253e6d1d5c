"""Faults that fatpack 0.1.0 wrote into translations, as far as the translated code shows them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from fatpack.formats.device.descriptor import Field
from fatpack.recompile.amdgpu.analysis.synchronisation import Past, is_shared_store, places, tells_workgroup
from fatpack.recompile.amdgpu.isa import generations
from fatpack.recompile.amdgpu.isa.generations import APERTURE_OFFSETS, Generation
from fatpack.recompile.amdgpu.isa.instruction import Instruction
from fatpack.recompile.amdgpu.isa.registers import SGPR_COUNT, sgpr_count
from fatpack.recompile.amdgpu.passes.gfx8 import has_flat_scratch
from fatpack.recompile.amdgpu.program import Function

_LOADS_PRIVATE_BASE = re.compile(rf"s_load_dword .*, {APERTURE_OFFSETS['src_private_base']:#x}$")
# From a kernel and the functions that it runs, itself first, to the instruction that is affected.
_Finder = Callable[[Sequence[Function]], Instruction | None]


def _first(functions: Sequence[Function], pattern: str | re.Pattern[str]) -> Instruction | None:
    distinct = (each for function in functions for each in dict.fromkeys(function))
    return next((each for each in distinct if re.match(pattern, each.text)), None)


def _scalar_accumulator(functions: Sequence[Function]) -> Instruction | None:
    """Only where no SGPR was spare did a temporary go to one that seemed dead."""
    is_full = any(sgpr_count(function.registers_used()) >= SGPR_COUNT - 1 for function in functions)
    return _first(functions, "s_fmac_") if is_full else None


def _permutation(functions: Sequence[Function]) -> Instruction | None:
    return _first(functions, "ds_b?permute_") if functions[0].wave_size == 64 else None


def _barrier_in_cu_mode(functions: Sequence[Function]) -> Instruction | None:
    kernel = functions[0].kernel
    for function in functions if kernel and not kernel.descriptor[Field.WGP_MODE] else ():
        running = Past.STORE_IS_RUNNING | Past.LOAD_IS_RUNNING
        for block, index in places(function, False, lambda it: it.name == "s_barrier_signal", running):
            return block.code[index]
    return None


def _release_after_barrier(functions: Sequence[Function]) -> Instruction | None:
    def may_release(each: Instruction) -> bool:
        return each.opcode.is_atomic or (is_shared_store(each) and "sc1" in each.modifiers)

    if any(places(function, True, may_release, Past.HEARD_FROM_OTHERS) for function in functions):
        for function in functions:
            for block, index in places(function, True, tells_workgroup, Past.STORE_IS_RUNNING):
                return block.code[index]
    return None


def _wide_stack_access(functions: Sequence[Function]) -> Instruction | None:
    kernel = functions[0].kernel
    makes_pointer = _first(functions, _LOADS_PRIVATE_BASE)
    is_exposed = kernel and has_flat_scratch(kernel.descriptor) and makes_pointer
    return _first(functions, r"flat_(load|store)_dwordx") if is_exposed else None


def _cut_private_base(functions: Sequence[Function]) -> Instruction | None:
    for block in (block for function in functions for block in function.blocks):
        for at, each in enumerate(block.code):
            if each.name == "s_lshr_b32" and each.operands[2] == "16":
                before = block.code[max(at - 4, 0) : at]
                if any(_LOADS_PRIVATE_BASE.match(it.text) and it.writes == each.reads for it in before):
                    return each
    return None


_NO_BARRIER = (
    partial(_first, pattern="ds_gws_"),
    "needs a barrier between workgroups that HIP does not set up on this GPU",
)
_RECALLS: dict[Generation, tuple[tuple[_Finder, str], ...]] = {
    generations.RDNA3: (_NO_BARRIER,),
    generations.RDNA3_5: (_NO_BARRIER,),
    generations.RDNA4: (
        (_scalar_accumulator, "may find its accumulator overwritten"),
        (partial(_first, pattern="v_(dot2|wmma)_bf16_"), "may find the other half of its result overwritten"),
        (_permutation, "reaches the wrong half of a wave of 64"),
        (_barrier_in_cu_mode, "may be passed before earlier memory accesses are done"),
    ),
    generations.CDNA3: (
        _NO_BARRIER,
        (partial(_first, pattern="v_dot.* op_sel"), "selects halves, which this GPU cannot"),
        (_release_after_barrier, "may let another wave publish a store that is not yet done"),
    ),
    generations.GCN3: (
        (_wide_stack_access, "may move the wrong bytes if its pointer leads to the stack"),
        (_cut_private_base, "makes pointers to the stack lead into LDS"),
    ),
}


def recalled(functions: Sequence[Function], generation: Generation) -> Iterator[str]:
    """What is or may be wrong with a kernel, which comes first, and the functions that it calls."""
    for find, problem in _RECALLS.get(generation, ()):
        if each := find(functions):
            yield f"`{each.text}` {problem}"
