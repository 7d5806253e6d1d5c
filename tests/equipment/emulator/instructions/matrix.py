"""Matrix products, for which the pseudocode says only D = A * B + C.

AMD does not say how the sum is rounded: here it is summed in doubles. EXEC has no say.
"""

import re

import numpy as np

from tests.equipment.emulator.errors import Unsupported
from tests.equipment.emulator.instructions import matrix_layouts as layouts
from tests.equipment.emulator.instructions.matrix_layouts import SIDE
from tests.equipment.emulator.instructions.operands import register_of
from tests.equipment.emulator.pseudocode import functions
from tests.equipment.emulator.pseudocode.catalog import Format

_WMMA = r"v_wmma_(f32|b?f16|i32)_16x16x(16|32)_(b?f16|iu[48])"


def _width(element):
    return int(re.search(r"\d+", element)[0])


def _words(binding, text):
    register = binding.register(text)
    return [f"v{register.number + word}" for word in range(register.count)]


def _reader(binding, text, element, count=None):
    """An operand's words, by register and lane. A constant stands for every element of `count` registers."""
    texts = _words(binding, text) if register_of(text) else [text] * count
    reads = [binding.reader(each, Format(element.upper(), 32)) for each in texts]

    def read(wave):
        words = np.array([np.broadcast_to(each(wave), wave.lane_count) for each in reads])
        return (words & 0xFFFF) * 0x1_0001 if _width(element) == 16 and not register_of(text) else words

    return read


def _numbers(words, element, is_signed=True):
    """By slot and lane."""
    width = _width(element)
    shifts = np.arange(32 - width, -1, -width, dtype=np.uint32)[:, None]
    fields = (words[:, None] << shifts >> 32 - width << 32 - width).reshape(-1, words.shape[1])
    if element.startswith("i"):
        return np.float64((fields.view(np.int32) if is_signed else fields) >> 32 - width)
    return np.float64(
        np.uint16(fields >> 16).view(np.float16) if element == "f16" else fields.view(np.float32)
    )


def _bits(values, element, clamp):
    if element == "i32":
        return np.uint32(np.int64(np.clip(values, -(2**31), 2**31 - 1) if clamp else values))
    if element == "bf16":
        return functions.to_bf16(np.float32(values))
    return np.float16(values).view(np.uint16) if element == "f16" else np.float32(values).view(np.uint32)


def _laid_out(matrix, layout, lanes):
    slots = np.empty((matrix.size // lanes, lanes), matrix.dtype)
    slots[layout] = matrix
    return slots


def _sum_of_products(a, b, c):
    """Added in one order whatever the layout, and without a library that could skip a zero times infinity."""
    return (a[:, :, None, :] * b[:, None, :, :]).sum(axis=-1) + c


def _require_copies(words):
    groups = words.reshape(len(words), -1, SIDE)
    if (groups != groups[:, :1]).any():
        raise Unsupported("the lanes' copies of a matrix differ")


def _wmma(binding):
    result, depth, factor = re.fullmatch(_WMMA, binding.operation).groups()
    destination, *sources = binding.operands
    lanes, targets, is_gfx11 = (
        binding.machine.lanes,
        _words(binding, destination),
        binding.machine.generation == 11,
    )
    signs = binding.numbers("neg_lo", [0, 0])[:2] if result == "i32" else [0, 0]
    clamp = result == "i32" and binding.flag("clamp")
    if is_gfx11:
        factor_layout, result_layout = layouts.gfx11_factor(), layouts.gfx11_result(lanes)
    else:
        factor_layout = layouts.gfx12_factor(lanes, int(depth), _width(factor))
        result_layout = layouts.gfx12_result(lanes)
    used_slots = slice(None)
    if _width(result) == 32:
        writes = [binding.writer(text) for text in targets]
    elif is_gfx11:
        half = binding.numbers("op_sel", [0, 0, 0])[2]
        writes, used_slots = [binding.half_writer(text, half) for text in targets], slice(half, None, 2)
    else:
        writes = [binding.half_writer(text, half) for text in targets for half in (0, 1)]
    factors = [_reader(binding, text, factor) for text in sources[:2]]
    read_addend = _reader(binding, sources[2], result, len(targets))

    def matrix(words, is_signed):
        if is_gfx11:
            _require_copies(words)
        return _numbers(words, factor, is_signed)[factor_layout]

    def run(wave):
        a, b = (matrix(read(wave), sign) for read, sign in zip(factors, signs, strict=True))
        total = _sum_of_products(a, b, _numbers(read_addend(wave), result)[used_slots][result_layout])
        for write, slot in zip(
            writes, _laid_out(_bits(total, result, clamp), result_layout, lanes), strict=True
        ):
            write(wave, slot, True)

    return run


BINDERS = {_WMMA: _wmma}
