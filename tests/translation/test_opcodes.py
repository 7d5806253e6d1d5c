"""Every opcode of gfx1030, found by asking LLVM about every number, is refused or keeps its meaning."""

import itertools
import re
import struct
import subprocess

import pytest

from fatpack.core.errors import RefusedError
from tests.equipment import judges
from tests.translation.harness import Program, assert_same

TESTED_APART = r"s_nop|s_swappc_b64|v_fma(ak|mk)_f16|v_interp_mov"
REFUSED = (
    r"s_(ff0_.*|getpc_b64|setpc_b64|rfe_b64|version)|._movrelsd_2_.*|.*_addtid|.*_atomic_f.*_x2"
    r"|v_(pipeflush|clrexcp|sat_pk_.*|swaprel_b32|mullit_f32|interp_.*)|ds_condxchg32_rtn_b64"
)
V = 256  # Where the VGPRs start among source operands.
_NO_BASE = 0x7D


# LLVM takes only the shapes that an opcode has. The third source may have to be a lane mask.
_SOURCES = (
    [V + 2, V + 6, 16],
    [V + 2, V + 6, V + 4],
    [V + 2, 14, 16],
    [14, 18],
    [V + 2, V + 4],
    [V + 2, 18],
    [V + 2],
)
_RESULTS = 0, 12, 0x7E


def _vop3(first, second=0):
    for result, sources in itertools.product(_RESULTS, _SOURCES):
        yield first | result, second | sum(source << 9 * place for place, source in enumerate(sources))


def _memory(segment, opcode):
    address, base = (30, 92) if segment == 2 else (28, _NO_BASE)
    for glc, data, result in ((1, 4, 0), (0, 4, 0), (0, 0, 0)):
        yield (
            0xDC000000 | opcode << 18 | glc << 16 | segment << 14,
            result << 24 | base << 16 | data << 8 | address,
        )


def _lds(opcode):
    for data in (4 | 6 << 8, 4, 0):
        yield 0xD8000000 | opcode << 18, 30 | data << 8


LITERAL = 0xBF801234  # If the instruction takes none, this is an s_nop.
# For each format: how many opcodes it has room for, and the encodings to try for one.
FORMATS = {
    "sop1": (256, lambda op: [[0xBE800000 | 12 << 16 | op << 8 | 14]]),
    "sop2": (96, lambda op: [[0x80000000 | op << 23 | 12 << 16 | 16 << 8 | 14]]),
    "sopc": (128, lambda op: [[0xBF000000 | op << 16 | 16 << 8 | 14]]),
    "sopk": (17, lambda op: [[0xB0000000 | op << 23 | 12 << 16 | 0x8001]]),
    "vop1": (128, lambda op: [[0x7E000000 | op << 9 | V + 2]]),
    "vop2": (62, lambda op: [[op << 25 | 4 << 9 | V + 2], [op << 25 | 4 << 9 | V + 2, LITERAL]]),
    "vopc": (256, lambda op: [[0x7C000000 | op << 17 | 4 << 9 | V + 2]]),
    "vop3": (1024, lambda op: _vop3(0xD4000000 | op << 16)),
    "vop3p": (128, lambda op: _vop3(0xCC004000 | op << 16, 3 << 27)),
    "ds": (256, _lds),
    "flat": (128, lambda op: _memory(0, op)),
    "global": (128, lambda op: _memory(2, op)),
    "smem": (5, lambda op: [[0xF4000000 | op << 18 | 12 << 6 | 92 // 2, _NO_BASE << 25]]),
}


def instructions(format):
    """One instruction for each mnemonic of the format."""
    count, candidates = FORMATS[format]
    codes = (struct.pack(f"<{len(words)}I", *words) for op in range(count) for words in candidates(op))
    command = [judges.tool("llvm-mc-22"), "-triple=amdgcn-amd-amdhsa", "-mcpu=gfx1030", "-disassemble"]
    lines = "\n".join(str(list(code)) for code in codes)
    found = {}
    for line in subprocess.run(command, input=lines, capture_output=True, text=True).stdout.splitlines():
        if "/*" not in line and not re.match(TESTED_APART, line.strip()):
            found.setdefault(line.split()[0], line.strip())
    return found


@pytest.mark.parametrize("step", [5, pytest.param(1, marks=pytest.mark.slow)])
@pytest.mark.parametrize("format", FORMATS)
def test_each_opcode(format, step):
    found = instructions(format)
    assert found
    for mnemonic, text in list(found.items())[::step]:
        program = Program(f"s_mov_b32 m0, 1; {text}")
        if re.fullmatch(REFUSED, mnemonic):
            with pytest.raises(RefusedError, match=mnemonic):
                assert_same(program)
        else:
            assert_same(program, seeds=range(2), judge_hazards=False)
