"""One instruction for each opcode of a GPU, found by asking LLVM about every number."""

import itertools
import re
import struct
import subprocess

from tests.equipment import judges

_V = 256  # Where the VGPRs start among source operands.
_LITERAL = 0xBF801234  # If the instruction takes none, this is an s_nop.
# LLVM takes only the shapes that an opcode has. The third source may have to be a lane mask.
_SOURCES = (
    [_V + 2, _V + 6, 16],
    [_V + 2, _V + 6, _V + 4],
    [_V + 2, 14, 16],
    [14, 18],
    [_V + 2, _V + 4],
    [_V + 2, 18],
    [_V + 2],
)
_RESULTS = 0, 12, 0x7E


def _vop3(first, second=0, sources=_SOURCES):
    for result, shape in itertools.product(_RESULTS, sources):
        yield first | result, second | sum(source << 9 * place for place, source in enumerate(shape))


def _formats(gpu):
    """For each: how many opcodes it has room for, and the encodings to try for one."""
    is_gcn, is_gfx11 = gpu.startswith("gfx9"), gpu.startswith("gfx11")
    no_base = 0 if is_gcn else 0x7C if is_gfx11 else 0x7D
    glc_at, segment_at = (14, 16) if is_gfx11 else (16, 14)

    def memory(segment, opcode):
        address, base = (30, 92) if segment == 2 else (28, no_base)
        for glc, data, result in ((1, 4, 0), (0, 4, 0), (0, 0, 0)):
            first = 0xDC000000 | opcode << 18 | glc << glc_at | segment << segment_at
            yield first, result << 24 | base << 16 | data << 8 | address

    def lds(opcode):
        return ((0xD8000000 | opcode << 18 - is_gcn, 30 | data << 8) for data in (4 | 6 << 8, 4, 0))

    # Before gfx10 an instruction reads one SGPR at most.
    sources = (*_SOURCES[:2], *_SOURCES[4:], [14, 2], [14]) if is_gcn else _SOURCES
    vop3, vop3p, smem = (
        (0xD0000000, 0xD3804000, 0xC0020000) if is_gcn else (0xD4000000, 0xCC004000, 0xF4000000)
    )
    return {
        "sop1": (256, lambda op: [[0xBE800000 | 12 << 16 | op << 8 | 14]]),
        "sop2": (96, lambda op: [[0x80000000 | op << 23 | 12 << 16 | 16 << 8 | 14]]),
        "sopc": (128, lambda op: [[0xBF000000 | op << 16 | 16 << 8 | 14]]),
        "sopk": (16 if is_gcn else 17, lambda op: [[0xB0000000 | op << 23 | 12 << 16 | 0x8001]]),
        "vop1": (128, lambda op: [[0x7E000000 | op << 9 | _V + 2]]),
        "vop2": (62, lambda op: [[op << 25 | 4 << 9 | _V + 2, *rest] for rest in ([], [_LITERAL])]),
        "vopc": (256, lambda op: [[0x7C000000 | op << 17 | 4 << 9 | _V + 2]]),
        "vop3": (896 if is_gcn else 1024, lambda op: _vop3(vop3 | op << 16, 0, sources)),
        "vop3p": (64, lambda op: _vop3(vop3p | op << 16, 3 << 27, sources)),
        "ds": (256, lds),
        "flat": (128, lambda op: memory(0, op)),
        "global": (128, lambda op: memory(2, op)),
        "smem": (5 - is_gcn, lambda op: [[smem | op << 18 | 12 << 6 | 92 // 2, no_base << 25]]),
    }


FORMATS = list(_formats("gfx1030"))


def instructions(gpu, format, unwanted):
    """By mnemonic."""
    count, candidates = _formats(gpu)[format]
    codes = (struct.pack(f"<{len(words)}I", *words) for op in range(count) for words in candidates(op))
    command = [judges.tool("llvm-mc-22"), "-triple=amdgcn-amd-amdhsa", f"-mcpu={gpu}", "-disassemble"]
    lines = "\n".join(str(list(code)) for code in codes)
    found = {}
    for line in subprocess.run(command, input=lines, capture_output=True, text=True).stdout.splitlines():
        if "/*" not in line and not re.match(unwanted, line.strip()):
            found.setdefault(line.split()[0], line.strip())
    return found
