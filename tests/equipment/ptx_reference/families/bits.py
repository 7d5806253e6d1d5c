"""Logic, shifts, fields and permutations."""

import operator
from functools import partial

from tests.equipment.ptx_reference.case import instruction, spellings, with_constant
from tests.equipment.ptx_reference.types import INTEGERS, UNTYPED, integer, signed, width, wrap

LOGIC = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
# For each selector, the source bytes from the highest of the result to the lowest.
PERMUTATIONS = {
    "f4e": ("3210", "4321", "5432", "6543"),
    "b4e": ("5670", "6701", "7012", "0123"),
    "rc8": ("0000", "1111", "2222", "3333"),
    "ecl": ("3210", "3211", "3222", "3333"),
    "ecr": ("0000", "1110", "2210", "3210"),
    "rc16": ("1010", "3232", "1010", "3232"),
}


def shift_left(name, a, count):
    return a << min(count, width(name))


def shift_right(name, a, count):
    return integer(name, a) >> min(count, width(name))


def limited(form, count):
    return min(count, 32) if ".clamp" in form else count & 31


def funnel_shift(form, a, b, count):
    both, count = b << 32 | a, limited(form, count)
    return both << count >> 32 if ".l." in form else both >> count


def extend(form, a, count):
    count = limited(form, count)
    return (signed if form.endswith("s32") else wrap)(a, count) if count else 0


def mask(form, position, length):
    return (1 << limited(form, length)) - 1 << limited(form, position)


def extract(name, a, position, length):
    if length == 0:
        return 0
    return (signed if name[0] == "s" else wrap)(integer(name, a) >> position, length)


def insert(a, b, position, length):
    field = (1 << length) - 1 << position
    return b & ~field | a << position & field


def find_highest(form, a):
    name = form.rpartition(".")[2]
    value = integer(name, a)
    position = (~value if value < 0 else value).bit_length() - 1
    return width(name) - 1 - position if "shiftamt" in form and position >= 0 else position


def find_nth(bits, base, offset):
    offset = signed(offset, 32)
    positions = range(base, 32) if offset > 0 else range(base, -1, -1) if offset else [base]
    ones = [position for position in positions if bits >> position & 1]
    index = max(abs(offset) - 1, 0)
    return ones[index] if index < len(ones) else -1


def permute(mode, a, b, selector):
    source = (b << 32 | a).to_bytes(8, "little")
    if mode:
        return int.from_bytes(source[int(digit)] for digit in PERMUTATIONS[mode][selector & 3])
    nibbles = (selector >> shift & 15 for shift in (12, 8, 4, 0))
    return int.from_bytes(255 * (source[each & 7] >> 7) if each & 8 else source[each] for each in nibbles)


def look_up(truth_table, a, b, c):
    result = 0
    for index in range(8):
        if truth_table >> index & 1:
            result |= (a if index & 4 else ~a) & (b if index & 2 else ~b) & (c if index & 1 else ~c)
    return result


def _and_constants(case, position, constants):
    return [case, *(with_constant(case, position, each) for each in constants)]


def _logic():
    for name in (*UNTYPED, "pred"):
        for opcode, meaning in LOGIC.items():
            yield instruction(f"{opcode}.{name}", name, [name] * 2, meaning, 64)
        yield instruction(f"not.{name}", name, [name], partial(operator.xor, wrap(-1, width(name))))
    for name in UNTYPED:
        yield instruction(f"cnot.{name}", name, [name], operator.not_)
    for table in (0x00, 0x80, 0x40, 0xFE, 0x1A, 0x96, 0xE8, 0xCA, 0xEA, 0x01, 0x6A, 0xFF):
        operands = f"%d0, %a, %b, %c, {table}"
        yield instruction("lop3.b32", "b32", ["b32"] * 3, partial(look_up, table), 64, operands)


def _shifts():
    for opcode, names, meaning in (("shl", UNTYPED, shift_left), ("shr", UNTYPED + INTEGERS, shift_right)):
        for name in names:
            case = instruction(f"{opcode}.{name}", name, [name, "count"], partial(meaning, name))
            yield from _and_constants(case, 1, (width(name) - 1, width(name)))
    for form in spellings("shf", "l|r", "clamp|wrap", "b32"):
        case = instruction(form, "b32", ["b32", "b32", "count"], partial(funnel_shift, form))
        yield from _and_constants(case, 2, (0, 5, 32))


def _fields():
    for form in spellings("szext", "clamp|wrap", "u32|s32"):
        yield instruction(form, "b32", ["b32", "count"], partial(extend, form))
    for form in spellings("bmsk", "clamp|wrap", "b32"):
        yield instruction(form, "b32", ["count"] * 2, partial(mask, form))
    for name in ("u32", "s32", "u64", "s64"):
        case = instruction(f"bfe.{name}", name, [name, "field", "field"], partial(extract, name), 256)
        yield from (case, with_constant(with_constant(case, 1, 28), 2, 8))
    for name in ("b32", "b64"):
        case = instruction(f"bfi.{name}", name, [name, name, "field", "field"], insert, 256)
        yield from (case, with_constant(with_constant(case, 2, 28), 3, 8))


def _counts(name):
    bits = width(name)
    yield instruction(f"popc.{name}", "u32", [name], int.bit_count)
    yield instruction(f"clz.{name}", "u32", [name], lambda a: bits - a.bit_length())
    yield instruction(f"brev.{name}", name, [name], lambda a: int(f"{a:0{bits}b}"[::-1], 2))
    for form in spellings("bfind", "|shiftamt", f"u{bits}|s{bits}"):
        yield instruction(form, "u32", [name], partial(find_highest, form))


def cases():
    yield from (*_logic(), *_shifts(), *_fields(), *_counts("b32"), *_counts("b64"))
    yield instruction("fns.b32", "b32", ["b32", "lane", "step"], find_nth)
    generic = instruction("prmt.b32", "b32", ["b32"] * 3, partial(permute, None))
    yield from _and_constants(generic, 2, (0x3210, 0x0123, 0x7531, 0x8880, 0xBA98, 0xFEDC, 0xFFFF6420))
    for mode in PERMUTATIONS:
        yield instruction(f"prmt.b32.{mode}", "b32", ["b32"] * 3, partial(permute, mode))
