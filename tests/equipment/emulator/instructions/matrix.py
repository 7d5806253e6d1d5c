"""gfx11's matrix products, for which the pseudocode says only D = A * B + C.

Each group of 16 lanes holds all of A, a row to a lane, and all of B, a column to a lane. C and D have a row
in each group of each register. AMD does not say how the sum is rounded: here it is summed in doubles.
"""

import numpy as np

from tests.equipment.emulator.errors import Unsupported
from tests.equipment.emulator.instructions.operands import register_of
from tests.equipment.emulator.pseudocode import functions
from tests.equipment.emulator.pseudocode.catalog import Format

_SIDE = 16
_INTEGER_WIDTHS = {"iu8": 8, "iu4": 4, "i32": 32}


def _reader(binding, text, count, element):
    """An operand's words, by register and lane."""
    register, format = register_of(text), Format(element.upper(), 32)
    texts = [f"v{register.number + word}" for word in range(count)] if register else [text] * count
    reads = [binding.reader(each, format) for each in texts]
    return lambda wave: np.array([np.broadcast_to(read(wave), wave.lane_count) for read in reads])


def _elements(words, element, is_signed):
    """The numbers in each word, along a new last axis."""
    width = _INTEGER_WIDTHS.get(element) or int(element[-2:])
    fields = (
        words[..., None] << np.arange(32 - width, -1, -width, dtype=np.uint32) >> 32 - width << 32 - width
    )
    if element in _INTEGER_WIDTHS:
        return np.float64((fields.view(np.int32) if is_signed else fields) >> 32 - width)
    return np.float64(
        np.uint16(fields >> 16).view(np.float16) if element == "f16" else fields.view(np.float32)
    )


def _factor(words, element, is_signed):
    groups = words.reshape(len(words), -1, _SIDE)
    if (groups != groups[:, :1]).any():
        raise Unsupported("the lanes' copies of a matrix differ")
    return _elements(groups[:, 0].T, element, is_signed).reshape(_SIDE, _SIDE)


def _result_bits(values, element, clamp):
    if element == "i32":
        return np.uint32(np.int64(np.clip(values, -(2**31), 2**31 - 1) if clamp else values))
    if element == "bf16":
        return functions.to_bf16(np.float32(values))
    return np.float16(values).view(np.uint16) if element == "f16" else np.float32(values).view(np.uint32)


def bind(binding):
    _, _, result, _, factor = binding.operation.split("_")
    destination, *sources = binding.operands
    count, is_integer = _SIDE * _SIDE // binding.machine.lanes, result == "i32"
    signs = binding.numbers("neg_lo", [0, 0]) if is_integer else [0, 0]
    clamp = is_integer and binding.flag("clamp")
    half = binding.numbers("op_sel", [0, 0, 0])[2] if result.endswith("16") else 0
    factors = [_reader(binding, text, binding.register(text).count, factor) for text in sources[:2]]
    read_addend, first = _reader(binding, sources[2], count, result), binding.register(destination).number
    targets = [f"v{first + word}" for word in range(count)]
    writes = [
        binding.half_writer(text, half) if result.endswith("16") else binding.writer(text) for text in targets
    ]

    def run(wave):
        a, b = (_factor(read(wave), factor, sign) for read, sign in zip(factors, signs, strict=False))
        total = (a @ b.T).reshape(count, -1) + _elements(read_addend(wave), result, True)[..., half]
        for write, row in zip(writes, _result_bits(total, result, clamp), strict=True):
            write(wave, row, True)

    return run


BINDERS = {r"v_wmma_\w+": bind}
