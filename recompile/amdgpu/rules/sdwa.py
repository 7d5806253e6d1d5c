"""SDWA picks a byte or a word of each operand. Without it, that takes instructions of its own."""

from __future__ import annotations

import re
from dataclasses import dataclass

from fatpack.recompile.amdgpu.isa.instruction import Instruction, UnsupportedError, spell
from fatpack.recompile.amdgpu.isa.operands import Operand
from fatpack.recompile.amdgpu.isa.registers import exec_mask
from fatpack.recompile.amdgpu.rules.rule import LANE_MASK, VGPR_A, VGPR_B, Setting, rule

# As (lowest bit, width).
_PARTS = {
    "DWORD": (0, 32),
    "WORD_0": (0, 16),
    "WORD_1": (16, 16),
    **{f"BYTE_{byte}": (8 * byte, 8) for byte in range(4)},
}
_SDWA_MODIFIER = re.compile(r"(dst|src[01])_(sel|unused):")
_ZERO_BYTE, _FIRST_SOURCE_BYTE = 0x0C, 4  # Selectors of v_perm_b32.


@dataclass(frozen=True)
class _Source:
    value: Operand
    before: str  # Float modifiers, which apply after the selection.
    after: str
    lowest_bit: int
    width: int
    is_signed: bool

    def extraction(self, into: str) -> str:
        if self.lowest_bit + self.width == 32:
            shift = "v_ashrrev_i32" if self.is_signed else "v_lshrrev_b32"
            return f"{shift}_e64 {into}, {self.lowest_bit}, {self.value}"
        name = "v_bfe_i32" if self.is_signed else "v_bfe_u32"
        return f"{name} {into}, {self.value}, {self.lowest_bit}, {self.width}"


@rule(r".*_sdwa")
def expand_sdwa(each: Instruction, setting: Setting) -> list[str]:
    if "movrel" in each.name:
        raise UnsupportedError.at(each, "an indexed move cannot be split")
    results, operands = each.opcode.results, list[str](each.operands)
    is_compare = each.name.startswith("v_cmp")
    part = _PARTS[each.modifier("dst_sel") or "DWORD"]
    fill = each.modifier("dst_unused") if part[1] < 32 else "UNUSED_PAD"
    keeps_rest = fill == "UNUSED_PRESERVE"

    sources = {
        results + number: _read_source(each, each.operands[results + number], selection)
        for number in (0, 1)
        if (selection := each.modifier(f"src{number}_sel"))
    }
    extracted = {at: it for at, it in sources.items() if it.lowest_bit or it.width < _source_bits(each)}
    homes: dict[int, str] = dict(zip(extracted, (VGPR_A, VGPR_B), strict=False))
    # The result register can hold the last source to be extracted, unless something still needs it.
    whole_values = [source.value for at, source in sources.items() if at not in extracted]
    if extracted and not is_compare and not keeps_rest and operands[0] not in whole_values:
        homes[max(extracted)] = operands[0]
    lines = [source.extraction(homes[at]) for at, source in extracted.items()]
    for at, source in sources.items():
        operands[at] = f"{source.before}{homes.get(at, source.value)}{source.after}"

    name = setting.rename(each)
    modifiers = [modifier for modifier in each.modifiers if not _SDWA_MODIFIER.match(modifier)]
    if name.startswith("v_cmpx_"):  # EXEC changes last, so that a borrowed VGPR can be put back first.
        compare = spell(name.replace("v_cmpx_", "v_cmp_"), (LANE_MASK, *operands), modifiers, "e64")
        return [*lines, compare, f"s_mov_b{setting.wave_size} {exec_mask(setting.wave_size)}, {LANE_MASK}"]
    if is_compare:
        return [*lines, spell(name, operands, modifiers, "e64")]
    result = VGPR_A if keeps_rest else operands[0]
    lines.append(spell(name, (result, *operands[1:]), modifiers, "e64"))
    # SDWA writes the whole register, where a plain 16-bit operation keeps the upper half.
    return lines + _place(operands[0], result, part[0], min(part[1], _result_bits(each)), fill)


def _read_source(each: Instruction, source: Operand, selection: str) -> _Source:
    (before, value, after), (lowest_bit, width) = source.parts, _PARTS[selection]
    is_float_constant = not value.registers and not value.lstrip("-").isdigit()
    if is_float_constant and _source_bits(each) == 16 and (lowest_bit or width < 16):
        raise UnsupportedError.at(each, "it selects part of a 16-bit float constant")
    is_signed = before.endswith("sext(")
    return _Source(value, before.removesuffix("sext("), after[is_signed:], lowest_bit, width, is_signed)


def _source_bits(each: Instruction) -> int:
    return 16 if each.name.endswith("16") else 32


def _result_bits(each: Instruction) -> int:
    first_type = re.search(r"_[fiub](16|32)", each.name)
    return 16 if first_type and first_type[1] == "16" and "pkrtz" not in each.name else 32


def _place(destination: str, result: str, lowest_bit: int, width: int, fill: str | None) -> list[str]:
    """Put the low `width` bits of `result` at `lowest_bit`, and fill the rest as `dst_unused` says."""
    if width == 32:
        return []
    shift = f"v_lshlrev_b32_e32 {destination}, {lowest_bit}, {result}"
    if lowest_bit + width == 32 and fill != "UNUSED_PRESERVE":
        return [shift]
    if fill == "UNUSED_SEXT":
        return [f"v_bfe_i32 {destination}, {result}, 0, {width}", *([shift] if lowest_bit else [])]
    selectors = [byte if fill == "UNUSED_PRESERVE" else _ZERO_BYTE for byte in range(4)]
    for byte in range(width // 8):
        selectors[lowest_bit // 8 + byte] = _FIRST_SOURCE_BYTE + byte
    return [f"v_perm_b32 {destination}, {result}, {destination}, {int.from_bytes(selectors, 'little'):#x}"]
