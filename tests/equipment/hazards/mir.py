"""Writes functions as MIR. Each instruction carries its place, so that what LLVM adds stands out."""

import re

from tests.equipment.hazards import flow, llvm, opcodes, program

NUMBER = "debug-instr-number"  # The instruction's index in its function, plus one.
# LLVM adds these after its hazard pass. Left in, they would count as wait states and could hide a hazard.
HINTS = ("s_delay_alu", "s_code_end")
SIGNED_SOPK = re.compile(r"S_(MOVK|CMOVK|ADDK|MULK|CMPK_\w+)_I32|S_[GS]ETREG")
DUAL_ACCUMULATE = re.compile(r"V_DUAL_\w+_X_(FMAC|DOT2C)")
WIDE_SCALAR = re.compile(r"S_(?!LOAD|BUFFER)\w+_[BIU]64_")
WRITES_MASK = re.compile(r"V_(CMP_|\w+_CO_|MAD_[IU]64|DIV_SCALE)")
DPP_REGISTER, DPP16_SOURCE, DPP16_ALL_LANES = 0xFF, 0xFA, 0xFF00E400
UNUSED_SGPR = "$ttmp15"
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
    stand_ins = {
        encoding: _as_dpp16(encoding) if "dpp8:" in text else encoding
        for encoding, text in texts.items()
        if not text.startswith(HINTS)
    }
    decoded = {
        encoding: (opcode, _operands(opcode, operands, texts[encoding], wave_size))
        for encoding, (opcode, operands) in zip(
            stand_ins, program.decode(stand_ins.values(), processor, wave_size), strict=True
        )
    }
    shapes = opcodes.shapes(dict(decoded.values()), processor, wave_size)
    return {
        encoding: f"    {shapes[opcode].spell(operands, NUMBER)} "
        for encoding, (opcode, operands) in decoded.items()
    }


def _as_dpp16(encoding):
    """DPP8 has no pseudo opcodes, so the pass would overlook it. DPP16 only picks other lanes."""
    *head, source, control = (int(word, 16) for word in encoding.split())
    words = [*head, source & ~DPP_REGISTER | DPP16_SOURCE, control & DPP_REGISTER | DPP16_ALL_LANES]
    return " ".join(f"{word:08X}" for word in words)


def _operands(opcode, operands, text, wave_size):
    if text.startswith(flow.BRANCHES):
        return (TARGET,)
    if SIGNED_SOPK.match(opcode):
        return (*operands[:-1], str(flow.signed(int(operands[-1]), bits=16)))
    if DUAL_ACCUMULATE.match(opcode):  # The disassembler misreads the second half's accumulator.
        return (*operands[:-1], operands[1])
    if opcode.startswith(("S_LOAD", "S_BUFFER_LOAD")):  # No offset, and not a register that the load reads.
        return tuple(UNUSED_SGPR if operand == "$sgpr_null" else operand for operand in operands)
    if WIDE_SCALAR.match(opcode) or (wave_size == 64 and WRITES_MASK.match(opcode)):
        return tuple("$sgpr_null64" if operand == "$sgpr_null" else operand for operand in operands)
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
