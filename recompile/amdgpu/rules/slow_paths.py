"""Accesses that gfx8 gets wrong for some addresses. Each is checked as it runs, and split if need be."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence

from fatpack.recompile.amdgpu.analysis.alignment import requirement_of
from fatpack.recompile.amdgpu.isa.instruction import Instruction, instruction, spell
from fatpack.recompile.amdgpu.isa.operands import number
from fatpack.recompile.amdgpu.isa.waits import AWAIT_EVERY_LOAD
from fatpack.recompile.amdgpu.rules.halves import load_and_insert
from fatpack.recompile.amdgpu.rules.rule import (
    LANE_MASK,
    PAIR_HIGH,
    PAIR_LOW,
    SGPR,
    SGPR_PAIR,
    VGPR_A,
    VGPR_B,
    VGPR_C,
    VGPR_PAIR,
    Note,
)
from fatpack.recompile.amdgpu.rules.sequences import load_aperture

_SIGNED_HALF, _HALF = re.compile(r".*_(i16|sshort)"), re.compile(r".*(16|short)")
_SAVED_VCC = dict(zip(("vcc_lo", "vcc_hi"), LANE_MASK.words, strict=True))
_LARGEST_GLOBAL_HIGH_WORD = 0xFFFF  # Only the apertures of LDS and scratch use an address's top 16 bits.


def _choose(test: Sequence[str], slow: Sequence[str], usual: Sequence[str], label: int) -> list[str]:
    """`test` sets VCC in the lanes that need the slow path, which may change VCC too."""
    restore = f"s_mov_b64 vcc, {LANE_MASK}"
    return [
        f"s_mov_b64 {LANE_MASK}, vcc",
        *test,
        f"s_cbranch_vccz {label}f",
        AWAIT_EVERY_LOAD,
        *slow,
        restore,
        f"s_branch {label + 1}f",
        f"{label}:",
        restore,
        *usual,
        f"{label + 1}:",
    ]


def _flat_parts(each: Instruction) -> tuple[Sequence[str], Sequence[str]]:
    """The words of the address, and those of the data."""
    address, data = each.operands[::-1] if each.opcode.is_load else each.operands
    return address.words, data.words


def _advance_pair(address: Sequence[str], distance: int) -> list[str]:
    low, high = address
    return [
        f"v_add_u32_e32 {PAIR_LOW}, vcc, {number(distance)}, {low}",
        f"v_addc_u32_e32 {PAIR_HIGH}, vcc, 0, {high}, vcc",
    ]


def _flat_at_copy(each: Instruction, name: str, data: str) -> str:
    return spell(name, (data, VGPR_PAIR) if each.opcode.is_load else (VGPR_PAIR, data), each.without_offset)


def by_words_in_scratch(each: Instruction, usual: Sequence[str]) -> list[str]:
    """A lane's words are not side by side in scratch, and only from gfx9 on does a flat access know that.

    Lanes that go elsewhere keep the wide access, which may be atomic.
    """
    (low, high), words = _flat_parts(each)
    slow = [
        *load_aperture(SGPR, "src_private_base"),
        *_advance_pair((low, high), each.offset),
        f"s_mov_b64 {SGPR_PAIR}, exec",
        f"v_cmpx_ne_u32_e32 vcc, {SGPR}, {PAIR_HIGH}",
        _flat_at_copy(each, each.name, each.operands[not each.opcode.is_load]),
        AWAIT_EVERY_LOAD,
        f"s_mov_b64 exec, {SGPR_PAIR}",
        f"v_cmpx_eq_u32_e32 vcc, {SGPR}, {PAIR_HIGH}",
    ]
    for at, register in enumerate(words):
        slow += [f"v_add_u32_e32 {PAIR_LOW}, vcc, 4, {PAIR_LOW}"] if at else []
        slow.append(_flat_at_copy(each, each.name[:-2], register))
    slow.append(f"s_mov_b64 exec, {SGPR_PAIR}")
    return _choose([f"v_cmp_lt_u32_e32 vcc, {_LARGEST_GLOBAL_HIGH_WORD:#x}, {high}"], slow, usual, 4)


def by_bytes_if_misaligned(each: Instruction, usual: Sequence[str]) -> list[str]:
    """An access that is misaligned in any lane is not atomic, so every lane may go byte by byte."""
    requirement = requirement_of(each)
    mask = requirement.checked_alignment - 1
    (low, *high), expected = requirement.address.words or [requirement.address], -requirement.offset & mask
    test = [f"v_and_b32_e64 {VGPR_A}, {mask}, {low}"]
    if high:  # Global memory takes any address.
        test += [
            f"v_xor_b32_e32 {VGPR_A}, {expected}, {VGPR_A}",
            f"v_lshrrev_b32_e32 {PAIR_LOW}, 16, {high[0]}",
            f"v_mul_u32_u24_e32 {VGPR_A}, {VGPR_A}, {PAIR_LOW}",
        ]
    test.append(f"v_cmp_ne_u32_e32 vcc, {0 if high else expected}, {VGPR_A}")
    slow = _flat_bytes if each.opcode.is_flat else _lds_bytes if each.opcode.is_lds else _scratch_bytes
    return _choose(test, list(slow(each)), usual, 2)


def _byte_loop(each: Instruction, words: Sequence[str], move_byte: Callable[[str], str]) -> Iterator[str]:
    """Each turn shifts the data down by a byte. A store's data goes round, and ends where it began."""
    is_load, is_half = "_load_" in each.name or "_read" in each.name, _HALF.fullmatch(each.name)
    # A multiplication counts the turns, since it leaves SCC alone.
    yield f"s_mov_b32 {SGPR}, {number(1 << 32 - 2 * (2 if is_half else 4 * len(words)))}"
    yield "1:"
    if is_load:
        yield from (move_byte(VGPR_A), AWAIT_EVERY_LOAD)
    else:
        yield from (move_byte(words[0]), f"v_mov_b32_e32 {VGPR_A}, {words[0]}")
    for register, following in zip(words, (*words[1:], VGPR_A), strict=True):
        yield f"v_alignbyte_b32 {register}, {following}, {register}, 1"
    yield from _advance_pair(VGPR_PAIR.words, 1) if each.opcode.is_flat else [_step(1)]
    yield from (f"s_mul_i32 {SGPR}, {SGPR}, 4", f"v_cmp_ne_u32_e64 vcc, {SGPR}, 0", "s_cbranch_vccnz 1b")
    if is_half and is_load:
        shift = "v_ashrrev_i32" if _SIGNED_HALF.fullmatch(each.name) else "v_lshrrev_b32"
        yield f"{shift}_e32 {words[0]}, 16, {words[0]}"
    elif is_half:
        yield f"v_alignbyte_b32 {words[0]}, {words[0]}, {words[0]}, 2"


def _step(distance: int, address: str = VGPR_B) -> str:
    return f"v_add_u32_e32 {VGPR_B}, vcc, {number(distance)}, {address}"


def _flat_bytes(each: Instruction) -> Iterator[str]:
    name = "flat_load_ubyte" if each.opcode.is_load else "flat_store_byte"
    address, words = _flat_parts(each)
    yield from _advance_pair(address, each.offset)
    yield from _byte_loop(each, words, lambda data: _flat_at_copy(each, name, data))


def _scratch_bytes(each: Instruction) -> Iterator[str]:
    data, address, *buffer = (_SAVED_VCC.get(it, it) for it in each.operands)
    name = "buffer_load_ubyte" if each.opcode.is_load else "buffer_store_byte"
    modifiers = dict.fromkeys(["offen", *each.without_offset])
    offset = each.offset
    yield f"v_mov_b32_e32 {VGPR_B}, {number(offset)}" if address == "off" else _step(offset, address)
    yield from _byte_loop(each, data.words, lambda it: spell(name, (it, VGPR_B, *buffer), modifiers))


def _lds_bytes(each: Instruction) -> Iterator[str]:
    is_read = "_read" in each.name
    address = each.operands[is_read]

    def move_byte(register: str) -> str:
        return f"ds_read_u8 {register}, {VGPR_B}" if is_read else f"ds_write_b8 {VGPR_B}, {register}"

    reached = 0
    for offset, registers in each.lds_elements():
        yield _step(offset - reached, address)
        yield from _byte_loop(each, registers, move_byte)
        address, reached = VGPR_B, offset + 4 * len(registers)


def with_whole_registers(each: Instruction, usual: Callable[[Instruction], Sequence[str]]) -> list[str]:
    """The access without D16, and with the slow paths that its notes ask for."""

    def access(plain: Instruction) -> list[str]:
        lines = list(usual(plain))
        if Note.MAY_REACH_SCRATCH in each.notes:
            lines = by_words_in_scratch(plain, lines)
        return by_bytes_if_misaligned(plain, lines) if Note.MAY_BE_MISALIGNED in each.notes else lines

    if "_d16" not in each.name:
        return access(each)
    if each.writes:
        return load_and_insert(each, access)
    operands, at = list(each.operands), int(not each.name.startswith("buffer_"))
    shift, operands[at] = f"v_lshrrev_b32_e32 {VGPR_C}, 16, {operands[at]}", VGPR_C
    return [shift, *access(instruction(spell(each.name.removesuffix("_d16_hi"), operands, each.modifiers)))]
