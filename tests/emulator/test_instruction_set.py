"""Every compute instruction has a meaning that runs, and so has every one in the corpus."""

import io
import re

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile

from tests.emulator.harness import TARGETS
from tests.equipment import corpus
from tests.equipment.emulator import EmulationError, Memory, Trap, Unsupported, images, instructions, snippet
from tests.equipment.emulator.disassembly import disassemble
from tests.equipment.emulator.machine import Machine
from tests.equipment.emulator.memory import Region, Segment
from tests.equipment.emulator.pseudocode.floats import Mode
from tests.equipment.emulator.wave import M0, Wave

NOT_MODELLED = re.compile(
    # Graphics, debuggers and trap handlers; and what compilers do not emit for compute kernels.
    r"v_interp_.*|.*_format_.*|ds_bvh_.*|s_wait_event|s_endpgm_.*|s_sendmsghalt|s_setkill|s_rfe_b64|s_cbranch_cdbg.*"
    r"|s_atc_probe.*|s_subvector_loop_.*|.*_addtid.*|ds_append|ds_consume|ds_condxchg32_rtn_b64"
)
S_NOP, VGPR = 0xBF80_0000, 256
# These need operands that the patterns below do not give them.
WITH_NAMED_OPERANDS = """
    s_getreg_b32 s0, hwreg(HW_REG_MODE)
    s_setreg_b32 hwreg(HW_REG_MODE, 0, 8), s0
    s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 8), 1
    s_sendmsg sendmsg(MSG_INTERRUPT)
    s_waitcnt_vmcnt null, 0
    s_waitcnt_lgkmcnt null, 0
    .if .amdgcn.gfx_generation_number == 11
    s_sendmsg_rtn_b32 s0, sendmsg(MSG_RTN_GET_DOORBELL)
    s_sendmsg_rtn_b64 s[0:1], sendmsg(MSG_RTN_GET_REALTIME)
    .endif
"""


def encodings(generation):
    """Each opcode of each compute encoding, with a few patterns of operands of which one is valid."""
    is_gfx10 = generation == 10
    for opcode in range(256):
        yield 0xBE80_0000 | opcode << 8, S_NOP  # SOP1
        for source in (0, VGPR):
            yield 0x7E00_0000 | opcode << 9 | source, S_NOP  # VOP1
        yield 0x7C00_0000 | opcode << 17, S_NOP  # VOPC
        yield 0xF400_0000 | opcode << 18, 0  # SMEM
        yield 0xD800_0000 | opcode << 18, 0  # DS
        yield 0xE000_0000 | opcode << 18, 0x8000_0000  # MUBUF
    for opcode in range(128):
        yield 0x8000_0000 | opcode << 23, S_NOP  # SOP2 and SOPK
        yield 0xBF00_0000 | opcode << 16, S_NOP  # SOPC
        yield 0xBF80_0000 | opcode << 16, S_NOP  # SOPP
        yield opcode % 62 << 25, S_NOP  # VOP2
        for sources in (0, VGPR << 18 | VGPR << 9 | VGPR):
            yield 0xCC00_4000 | opcode << 16, 0x1800_0000 | sources  # VOP3P
        for segment in range(3):  # FLAT, SCRATCH and GLOBAL
            for glc in (0, 1):
                fields = segment << 14 | glc << 16 if is_gfx10 else segment << 16 | glc << 14
                yield 0xDC00_0000 | opcode << 18 | fields, (125 if is_gfx10 else 124) << 16
    for opcode in range(1024):
        for destination, sources in ((0, 0), (0, VGPR), (126, 0), (8, VGPR << 18)):
            yield 0xD400_0000 | opcode << 16 | destination, sources  # VOP3


def instructions_in(machine, image):
    return disassemble(machine, ELFFile(io.BytesIO(image)).get_section_by_name(".text").data())


def fresh_wave(machine):
    wave = Wave(machine, 32, Mode.of(0x3F0), np.random.default_rng(0))
    wave.s[M0], wave.pc = 1, 0x1000
    wave.memory, wave.grid_barriers, wave.scratch_address = Memory(), {}, 0
    wave.lds = Segment("LDS", Region(0, bytearray(64)), 64)
    wave.scratch = Segment("scratch", Region(0, bytearray(64 * machine.lanes)), 64)
    wave.memory.map(Region(0, bytearray(64)))
    return wave


def with_zero_operands(wave):
    wave.s[:8], wave.flat_scratch = [0] * 8, 0
    for register in wave.v[:8]:
        register[:] = 0
    return wave


def runs(machine, instruction):
    try:
        step = instructions.bind(machine, instruction)
    except Unsupported:
        return False
    wave = fresh_wave(machine)
    if re.match("s_(buffer_)?load|ds_|flat|global|scratch|buffer|v_wmma", instruction.mnemonic):
        with_zero_operands(wave).s[2] = 64 * ("buffer" in instruction.mnemonic)
    try:
        with np.errstate(all="ignore"):
            step.run(wave)
    except (EmulationError, Trap):
        return instruction.mnemonic in ("s_trap", "s_code_end", "v_illegal")
    return all(type(value) is int and 0 <= value < 1 << 32 for value in wave.s)


@pytest.mark.parametrize("lanes", [32, 64])
@pytest.mark.parametrize("target", TARGETS)
def test_every_opcode_runs_unless_it_is_listed_as_not_modelled(target, lanes):
    machine = Machine(target, lanes)
    code = np.uint32([(*words, S_NOP, S_NOP) for words in encodings(machine.generation)]).tobytes()
    outcomes = {}
    named = instructions_in(machine, snippet.build(target, WITH_NAMED_OPERANDS))
    for instruction in [*named, *disassemble(machine, code)]:
        if instruction.mnemonic != ".long" and not outcomes.get(instruction.mnemonic):
            outcomes[instruction.mnemonic] = "/*" not in instruction.text and runs(machine, instruction)
    assert len(outcomes) > 1100
    assert [name for name, ran in outcomes.items() if ran == bool(NOT_MODELLED.fullmatch(name))] == []


def libraries():
    for name in corpus.names("ci"):
        for path in sorted(corpus.tree(name).rglob("*.so*")):
            # bitsandbytes' oldest and newest builds stand for those in between.
            if not path.is_symlink() and not re.search(r"bitsandbytes_(?!rocm64|rocm715)", path.name):
                yield path


@pytest.mark.parametrize("target", TARGETS)
def test_every_form_of_instruction_in_the_corpus_has_a_meaning(target):
    machine, forms = Machine(target, 32), {}
    for library in libraries():
        for image in images.extract(library, target):
            for instruction in instructions_in(machine, image):
                forms.setdefault(re.sub(r"\b(0x[0-9a-f]+|[sv]?\d+)\b", "", instruction.text), instruction)
    assert len({instruction.mnemonic for instruction in forms.values()}) > 300
    for instruction in forms.values():
        instructions.bind(machine, instruction)
