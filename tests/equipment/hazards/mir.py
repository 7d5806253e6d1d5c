"""Writes functions as MIR. Each instruction carries its place, so that what LLVM adds stands out."""

import re

from tests.equipment.hazards import flow, llvm, opcodes, program

NUMBER = "debug-instr-number"  # The instruction's index in its function, plus one.
# LLVM adds these after its hazard pass. Left in, they would count as wait states and could hide a hazard.
HINTS = ("s_delay_alu", "s_code_end")
SIGNED_SOPK = re.compile(r"S_(MOVK|CMOVK|ADDK|MULK|CMPK_\w+)_I32|S_[GS]ETREG")
DUAL_ACCUMULATE = re.compile(r"V_DUAL_\w+_X_(FMAC|DOT2C)")
TARGET = "%bb.1"  # A branch's operand until its block is known.


def write(functions, entries, processor, wave_size):
    """A MIR file with the functions, which are named f0, f1 and so on."""
    texts = {step.encoding: step.text for function in functions for step in function.instructions}
    spellings = _spellings(texts, processor, wave_size)
    return "".join(
        llvm.function(f"f{number}", _body(function, entries, spellings))
        for number, function in enumerate(functions)
    )


def _spellings(texts, processor, wave_size):
    """Each encoding as a line of MIR, up to its number."""
    for encoding, text in texts.items():
        if text.startswith("."):
            raise llvm.Inexpressible(f"{encoding} is not a {processor} instruction")
    wanted = (encoding for encoding, text in texts.items() if not text.startswith(HINTS))
    decoded = {
        encoding: (opcode, _operands(opcode, operands, texts[encoding]))
        for encoding, (opcode, operands) in program.decode(wanted, processor, wave_size).items()
    }
    shapes = opcodes.shapes(dict(decoded.values()), processor, wave_size)
    return {
        encoding: f"    {shapes[opcode].spell(operands, NUMBER)} "
        for encoding, (opcode, operands) in decoded.items()
    }


def _operands(opcode, operands, text):
    if text.startswith(flow.BRANCHES):
        return (TARGET,)
    if SIGNED_SOPK.match(opcode):
        return (*operands[:-1], str(flow.signed(int(operands[-1]), bits=16)))
    if DUAL_ACCUMULATE.match(opcode):  # The disassembler misreads the second half's accumulator.
        return (*operands[:-1], operands[1])
    return operands


def _body(function, entries, spellings):
    lines = []
    for number, block in enumerate(flow.blocks(function, entries)):
        lines.append(f"  bb.{number}:")
        successors = {block.target, number + 1 if block.falls_through else None} - {None}
        lines.append("    successors: " + ", ".join(f"%bb.{successor}" for successor in sorted(successors)))
        for index in block.indices:
            if spelling := spellings.get(function.instructions[index].encoding):
                lines.append(f"{spelling}{index + 1}")
        if block.target is not None:
            lines[-1] = lines[-1].replace(TARGET, f"%bb.{block.target}")
    return lines
