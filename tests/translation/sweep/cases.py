"""Programs that each try one instruction, with what it needs around it."""

import re
from dataclasses import dataclass, replace

from tests.translation.harness import Pressure, Program
from tests.translation.sweep.forms import other_forms
from tests.translation.sweep.opcodes import Sample, samples

# Comparisons differ only in their relation, so these stand for the others in their many forms.
_LIKE_ANOTHER = re.compile(r"v_cmpx?_(?!lt_(f..|i16|u32|i64)|class_|f_f32|t(ru)?_i32)")
_FLUSHING = {"float_denorm_mode_32": 0}
# Only now does an output modifier apply.
_GRAPHICS = {"float_denorm_mode_32": 0, "float_denorm_mode_16_64": 0, "ieee_mode": 0}
_SLACK = {"group_segment_fixed_size": 2048}  # For the last lane's offset.
_SCRATCH_WORDS = 5
_FLOAT_DOT, _EXACT = re.compile(r"v_(dual_)?dot2(c|acc)?_b?f"), "on numbers with few digits"
# As one float or as two halves, each operand is then near 1, and no product or sum is rounded.
_FEW_DIGITS = "; ".join(
    f"{name[0]}_and_b32 {name}, 0x80808600, {name}; {name[0]}_or_b32 {name}, 0x3f003800, {name}"
    for name in ("v0", "v1", "v2", "v4", "v5", "v6", "v7", "s15", "s16")
)
_WAIT = "s_waitcnt vmcnt(0) lgkmcnt(0)"


@dataclass(frozen=True, eq=False)
class Case:
    sample: Sample
    program: Program
    setting: str = ""
    is_plain: bool = False  # The opcode's first form, in the usual setting.

    def __str__(self):
        return f"{self.sample.text} ({self.setting})" if self.setting else self.sample.text

    @property
    def rounds_a_dot_product(self):
        return bool(_FLOAT_DOT.search(self.sample.text)) and _EXACT not in self.setting

    def under(self, pressure: Pressure):
        program = replace(self.program, pressure=pressure)
        return Case(self.sample, program, f"{self.setting}, {pressure.value}".lstrip(", "))


def _around_scratch(machine):
    """Fills some words of scratch beforehand, and folds them into v7 afterwards."""
    by_buffer = "buffer_store_dword v{}, off, s[0:3], 0", "buffer_load_dword v8, off, s[0:3], 0"
    direct = "scratch_store_dword off, v{}, off", "scratch_load_dword v8, off, off"
    store, load = direct if machine.sets_up_scratch else by_buffer
    words = range(_SCRATCH_WORDS)
    before = [f"{store.format(7 - word)} offset:{4 * word}" for word in words]
    after = [f"{load} offset:{4 * word}; {_WAIT}; v_xad_u32 v7, v7, v30, v8" for word in words]
    if machine.sets_up_scratch and machine.is_gcn:  # No buffer leads to scratch, so one leads to the memory.
        before += ["s_mov_b64 s[0:1], s[92:93]", "s_movk_i32 s2, 1024", "s_mov_b32 s3, 0x20000"]
    return "; ".join(["s_mov_b32 s18, 0", *before, _WAIT]), "; ".join([_WAIT, *after])


def _aperture(name, offset):
    return f"s_mov_b64 s[20:21], src_{name}_base; v_mov_b32 v29, s21; v_mov_b32 v28, {offset}"


def _settings(machine, sample, is_first_form):
    """Each has a name, what comes before and after the instruction, and directives."""
    mnemonic = sample.mnemonic
    yield "", *(_around_scratch(machine) if mnemonic.startswith(("scratch_", "buffer_")) else ("", "")), {}
    if _FLOAT_DOT.search(sample.text) and "-3" not in sample.text:  # As a float, that constant is a NaN.
        yield _EXACT, _FEW_DIGITS, "", {}
    if mnemonic.startswith("flat_"):
        yield "in LDS", _aperture("shared", "v30"), "", {}
    if mnemonic.startswith(("flat_load", "flat_store")):
        before, after = _around_scratch(machine)
        forget = "v_mov_b32 v29, 0; s_mov_b32 s21, 0"  # They hold the aperture, which differs on gfx8.
        yield "in scratch", f"{before}; {_aperture('private', 0)}", f"{after}; {forget}", {}
    if re.search(r"_f\d\d", mnemonic) and not _LIKE_ANOTHER.match(mnemonic):
        if is_first_form and "f32" in mnemonic:
            yield "flushing denormals", "", "", _FLUSHING
        if is_first_form or "mul:" in sample.text:
            yield "without IEEE mode or denormals", "", "", _GRAPHICS


def cases(source, machine, format, forms, opcodes=""):
    """`source` is the machine's target with its settings. The last two are patterns to search for."""
    firsts = [each for each in samples(machine, format) if re.search(opcodes, each.mnemonic)]
    others = other_forms(machine, [each for each in firsts if not _LIKE_ANOTHER.match(each.mnemonic)], forms)
    for is_first_form, group in ((True, firsts), (False, others)):
        for sample in group:
            for name, before, after, directives in _settings(machine, sample, is_first_form):
                code = f".byte {', '.join(map(str, sample.code))}"
                body = f"s_mov_b32 m0, 1; {before}; {code}; {after}; {_WAIT}; v_writelane_b32 v6, m0, 0"
                program = Program(body, machine.lanes, directives=_SLACK | directives, source=source)
                yield Case(sample, program, name, is_first_form and not name)
