"""Count a code object's instructions with LLVM's disassembler."""

import subprocess
from collections import Counter
from pathlib import Path

from tests.equipment import llvm_programs

_NOT_WORK = ("s_delay_alu", "s_nop", "s_code_end")


def census(image, features=""):
    """The text of each distinct instruction, with how often it occurs."""
    program = llvm_programs.build(Path(__file__).with_name("census.cpp"), "amdgpudisassembler", "object")
    output = subprocess.run([program, features], input=image, capture_output=True, check=True).stdout
    rows = (line.split("\t", 1) for line in output.decode().splitlines())
    return [(text, int(count)) for count, text in rows]


def mnemonics(image):
    counts = Counter()
    for text, count in census(image):
        counts[text.partition(" ")[0]] += count
    return counts


def work(counts, splits_pairs=False):
    """Instructions that are neither hints nor padding."""
    pairs = sum(count for mnemonic, count in counts.items() if mnemonic.startswith("v_dual_"))
    return (
        sum(count for mnemonic, count in counts.items() if mnemonic not in _NOT_WORK) + pairs * splits_pairs
    )
