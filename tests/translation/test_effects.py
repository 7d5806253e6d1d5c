"""Liveness and waits rest on what each opcode reads and writes. LLVM and the emulator check that."""

import json
import re
from pathlib import Path

import pytest

from tests.equipment import emulator, released
from tests.equipment.effects import effects
from tests.equipment.emulator import snippet
from tests.equipment.emulator.machine import Machine
from tests.translation.harness import Loaded
from tests.translation.sweep import beliefs as beliefs_script
from tests.translation.sweep.beliefs import beliefs
from tests.translation.sweep.cases import cases
from tests.translation.sweep.forms import other_forms
from tests.translation.sweep.opcodes import FORMATS, samples
from tests.translation.test_opcodes import STANDS_FOR

# By pattern of instructions, the reads that LLVM lists and the translator need not.
_NEEDLESS_READS = {
    r".*": {"exec_lo", "exec_hi"},  # It takes every vector instruction to read them.
    r"ds_(?!gws|append|consume|ordered|.*addtid).*": {"m0"},  # Only gfx8's bound, which a rule sees to.
    r".* :: v_dual_(fmac|dot2acc).*": {"v0"},  # LLVM decodes this half's accumulator without its low bit.
}
# No route keeps or writes these.
_NEVER_TRANSLATED = r"ds_bvh_.*|s_alloc_vgpr|.*_load_lds_.*|v_cvt_.*_(fp|bf)8_f32.*"


def overlooked(machine, found, believed):
    for sample, truth, (reads, writes, _) in zip(
        found, effects(machine, (each.code for each in found)), believed, strict=True
    ):
        needless = (names for pattern, names in _NEEDLESS_READS.items() if re.fullmatch(pattern, sample.text))
        if missing := truth.reads.difference(reads, *needless):
            yield f"`{sample.text}` reads {' '.join(sorted(missing))}"
        if missing := truth.writes - {*writes}:
            yield f"`{sample.text}` writes {' '.join(sorted(missing))}"


def machines():
    for name in STANDS_FOR:
        for lanes in (32, 64) if name.startswith("gfx1") else (64,):
            marks = [] if (name, lanes) == ("gfx1151", 32) else pytest.mark.slow
            yield pytest.param(Machine(name, lanes), marks=marks, id=f"{name}-wave{lanes}")


@pytest.mark.parametrize("machine", list(machines()))
def test_the_translator_knows_each_operand_that_llvm_does(machine):
    found = [sample for format in FORMATS for sample in samples(machine, format)]
    found = [sample for sample in found if not re.fullmatch(_NEVER_TRANSLATED, sample.mnemonic)]
    found += other_forms(machine, found, r"row_shr|PRESERVE|\.h\b|_atomic_")
    problems = list(overlooked(machine, found, (beliefs(each.text) for each in found)))
    assert not problems, "\n".join(problems)


def test_the_released_version_overlooked_a_scalar_accumulator():
    machine = Machine("gfx1151", 32)
    found = samples(machine, "sop2")
    texts = json.dumps([each.text for each in found]).encode()
    script = Path(beliefs_script.__file__).read_text().replace("amdgpu.isa.", "amdgpu.")
    believed = json.loads(released.run(script, input=texts))
    assert "`s_fmac_f32 s12, s14, s16` reads s12" in overlooked(machine, found, believed)


@pytest.mark.slow
@pytest.mark.parametrize("source", ["gfx900", "gfx906:sramecc-", "gfx90a", "gfx1030", "gfx1151"])
def test_a_register_that_is_taken_for_dead_does_not_show_in_the_result(source):
    """LLVM does not always say that a narrow result keeps the rest of its register."""
    machine, kernels = Machine.of(source, 32 if source.startswith("gfx1") else 64), {}
    found = [case for format in FORMATS for case in cases(source, machine, format, "^$") if case.is_plain]
    for number, case in enumerate(found):
        dead = [name for name in beliefs(case.sample.text)[2] if re.fullmatch(r"[sv]\d+", name)]
        if dead and not case.sample.mnemonic.startswith(("v_cmp", "s_getpc")):
            text, directives = case.program.kernel()
            spoiling = "".join(f"{name[0]}_mov_b32 {name}, 0x5a3c96e1\n" for name in dead)
            kernels[f"plain{number}"] = text, directives
            kernels[f"spoiled{number}"] = text.replace(".byte", f"{spoiling}.byte"), directives
    loaded, showing = Loaded(snippet.build_several(source, kernels), machine.lanes), []
    for number, case in enumerate(found):
        if f"plain{number}" in kernels:
            try:
                plain = loaded.run(0, f"plain{number}")
            except emulator.EmulationError:  # The sweep lists these.
                continue
            showing += [str(case)] * bool((plain != loaded.run(0, f"spoiled{number}")).any())
    assert showing == []
