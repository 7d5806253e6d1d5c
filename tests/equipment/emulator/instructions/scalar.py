"""Scalar arithmetic and branches, from the pseudocode."""

from functools import partial

import numpy as np

from tests.equipment.emulator.instructions.operands import CONDITIONS, Connection, fixed
from tests.equipment.emulator.pseudocode import catalog
from tests.equipment.emulator.pseudocode.catalog import Format


def _set_scc(wave, value, _lanes):
    wave.scc = value


def _set_pc(wave, value, _lanes):
    wave.pc = int(value)


def bind(binding):
    operation, instruction = binding.operation, binding.instruction
    formats = dict(sorted(catalog.formats_of(operation).items()))
    if operation.startswith("s_cmpk"):
        formats = {"S0": formats["D0"]}  # Its source sits in the destination's field.
    mask_width = 64 if operation.endswith("b64") else 32
    widths = {"SCC": 1, "VCCZ": 1, "EXECZ": 1, "PC": 64, "SIMM16": 16, "SIMM32": 32, "EXEC": mask_width}
    readers = {
        "SCC": lambda: CONDITIONS["src_scc"],
        "EXECZ": lambda: CONDITIONS["src_execz"],
        "VCCZ": lambda: partial(_is_set, binding.reader("src_vccz")),
        "PC": lambda: lambda wave: np.uint64(wave.pc - instruction.size),
        "SIMM16": lambda: fixed(np.uint16(instruction.immediate)),
        "EXEC": partial(binding.reader, "exec", Format(f"B{mask_width}", mask_width)),
    }
    writers = {
        "SCC": lambda: _set_scc,
        "PC": lambda: _set_pc,
        "EXEC": partial(binding.writer, "exec", mask_width),
    }
    for (name, format), text in zip(formats.items(), binding.operands, strict=False):
        widths[name] = max(format.width, 32)
        readers[name] = partial(binding.reader, text, format)
        writers[name] = partial(binding.writer, text, widths[name])
    return Connection(catalog.routine(operation, widths), readers, writers).step(fixed(True))


def _is_set(read, wave):
    return read(wave) != 0
