"""LLVM's passes for hazards and for memory waits, as judges of finished machine code, from gfx8 to gfx12.

`runner` turns the code back into MIR and gives it to the passes. Whatever they insert, the code was missing.
"""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.equipment import llvm_programs

__all__ = ["Finding", "Inexpressible", "inserted", "missing_memory_waits", "runner"]

SOURCES = Path(__file__).with_name("runner")
INEXPRESSIBLE = 3  # The runner's exit status.


class Inexpressible(Exception):
    """Code that cannot be put before LLVM as it is. It is never judged in part."""


@dataclass(frozen=True)
class Finding:
    function: str
    inserted: str  # Such as "S_WAITCNT_DEPCTR va_vdst(0)", which is gfx12's s_wait_alu too, or "S_NOP 1".
    before: str  # The instruction that follows, disassembled.
    address: int  # Its address.


def inserted(code_object, processor=None):
    """What LLVM would add to the code on its own target, or on `processor`, such as "gfx906:xnack+"."""
    return _findings("hazards", code_object, processor)


def missing_memory_waits(code_object, processor=None):
    """What si-insert-waitcnts would add or tighten, such as "S_WAITCNT lgkmcnt(0) vmcnt(1)"."""
    return _findings("memory", code_object, processor)


def _findings(subject, code_object, processor):
    command = [runner(), subject, *filter(None, [processor])]
    result = subprocess.run(command, input=code_object, capture_output=True)
    if result.returncode == INEXPRESSIBLE:
        raise Inexpressible(result.stderr.decode().strip())
    assert result.returncode == 0, f"the passes exited with {result.returncode}: {result.stderr}"
    rows = (line.split("\t") for line in result.stdout.decode().splitlines())
    return [Finding(function, added, before, int(address)) for function, added, before, address in rows]


def runner():
    return llvm_programs.build(SOURCES / "hazards.cpp", "amdgpucodegen", "amdgpudisassembler")
