"""LLVM's assembler as a judge of finished code: it knows operand rules that its disassembler does not."""

import collections
import functools
import re
import subprocess

from fatpack import emulator
from fatpack.emulator.disassembly import llvm_features
from fatpack.emulator.machine import Machine
from tests.equipment import judges
from tests.equipment.counting import census
from tests.equipment.objdump import llvm_options

_COMPLAINT = re.compile(r"^<stdin>:(\d+):\d+: error: (.*)", re.MULTILINE)
# LLVM prints this result's bit where it does not read it. The operands name their halves anyway.
_MISPRINTED_SELECTION = re.compile(r"^(v_fmac_f16_e64\w* v\d+\.[lh],.*) op_sel:\S+")
_accepted = collections.defaultdict(set)  # By machine. Most kernels of the tests share most of their text.


def complaints(machine, lines):
    """For each of the lines that the assembler rejects, its reason."""
    new = sorted(set(lines) - _accepted[machine])
    if not new:
        return {}
    command = [judges.tool("llvm-mc-22"), *llvm_options(machine), "-filetype=null"]
    result = subprocess.run(command, input="\n".join(new), capture_output=True, text=True)
    found = {new[int(number) - 1]: reason for number, reason in _COMPLAINT.findall(result.stderr)}
    assert result.returncode == bool(found), result.stderr
    _accepted[machine].update(line for line in new if line not in found)
    return found


@functools.lru_cache(maxsize=1)
def distinct_instructions(image):
    """The machine that a code object with kernels is for, and the text of its instructions."""
    module = emulator.load(image)
    (lanes,) = {module.kernel(name).descriptor.lanes for name in module.kernel_names}
    machine = Machine(module.target, lanes)  # A lane mask is spelled by the size of the wave.
    return machine, {text for text, _ in census(image, llvm_features(machine))}


def rejected(image):
    """The instructions of a code object that its own target does not allow, with the reason for each."""
    if not emulator.load(image).kernel_names:
        return {}
    machine, texts = distinct_instructions(bytes(image))
    unknown = {text: "it is no instruction" for text in texts if text.startswith(".long")}
    return complaints(machine, (_MISPRINTED_SELECTION.sub(r"\1", text) for text in texts)) | unknown
