"""What the translator remembers must not show in what it writes."""

import subprocess
import sys

import pytest

from fatpack.recompile.amdgpu.isa.instruction import instruction
from fatpack.recompile.amdgpu.reading.splitter import Splitter
from fatpack.recompile.toolchain.llvm import Disassembler
from tests.equipment.translation import translate
from tests.translation.harness import Program, listing


def test_the_bytes_do_not_depend_on_what_has_been_forgotten():
    def translated(*offsets):
        stores = (f"buffer_store_dword v1, off, s[0:3], s13 offset:{it}" for it in offsets)
        return translate(Program(";".join(["s_mov_b32 s13, 0", *stores])).build())

    translated(52)
    instruction.cache_clear()
    assert listing(translated(52, 56)).count("s_mul_hi_u32") == 1


def test_a_wait_does_not_depend_on_which_processor_the_process_met_first():
    script = """
from fatpack.recompile.toolchain.llvm import Assembler, Disassembler
for gpu in ("gfx1010", "gfx1030"):
    code, _ = Assembler(gpu, "").assemble(["s_waitcnt_depctr depctr_vm_vsrc(0)"])
print(Disassembler("gfx1030", "").first_instruction(code[:4])[0])
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed == "s_waitcnt_depctr depctr_vm_vsrc(0)\n"


@pytest.mark.parametrize("cut", [4, 8])
def test_an_instruction_that_is_cut_off_is_none_even_if_the_whole_one_is_known(cut):
    whole = bytes.fromhex("ff02007e78563412" if cut == 4 else "00004bd50105fe0378563412")
    splitter = Splitter(Disassembler("gfx1030", "+wavefrontsize32"))
    (known,) = splitter.split(whole)
    assert known.text.endswith("0x12345678")
    assert splitter.split(whole[:cut])[0].name == ".long"
