"""The cases cover the corpus, are PTX that NVIDIA accepts, and are all on record."""

import re

import pytest

from fatpack.core.target import Target
from fatpack.recompile.toolchain import ptxas
from tests.equipment.ptx_reference import corpus_forms, families, kernels, provenance

UPDATE = "run `python -m tests.equipment.ptx_reference.provenance`"


@pytest.mark.parametrize(("package", "name"), corpus_forms.LIBRARIES)
def test_every_form_of_the_corpus_is_executed(package, name):
    forms = corpus_forms.forms_of(package, name)
    assert len(forms) > 100
    assert not {form for form in forms - families.all_forms() if not corpus_forms.EXEMPT.fullmatch(form)}


def test_forms_are_found_wherever_a_statement_can_begin():
    text = """.entry k(.param .u32 x) { .reg .b32 low, high; // no.form here;
        mov.b64 {low, high}, %rd1; { cvt.f32.f16 %f1, low;} @!%p1 bra $L1; .pragma "no; form";
        .loc 1 2 3
        $L1:
        @p ld.global.L1::no_allocate.v2.u8 { low , high }, [x];call.uni (r),
        f, (x); ret; }"""
    expected = {"mov.b64", "cvt.f32.f16", "bra", "ld.global.L1::no_allocate.v2.u8", "call.uni", "ret"}
    assert corpus_forms.forms_in(text) == expected


@pytest.mark.parametrize("family", families.NAMES)
def test_a_case_holds_the_forms_that_it_claims(family):
    for case in families.cases(family):
        assert set(case.forms) <= corpus_forms.forms_in(f"{{ {case.body} }}"), case.name


@pytest.mark.parametrize("family", families.NAMES)
def test_ptxas_accepts_the_kernels(family):
    planned = [each for each in kernels.plan(families.cases(family)) if not each.is_mostly_ftz]
    target = Target(f"sm_{kernels.ARCHITECTURE}")
    assembler = ptxas.choose(target, kernels.VERSION, may_be_older=False)
    result = assembler.assemble(kernels.module_text(planned).encode(), target, ["-O0"])
    assert isinstance(result, bytes), result


def test_every_form_has_its_provenance():
    record = provenance.read()
    assert set(record) == families.all_forms(), UPDATE
    assert all(re.fullmatch(r"manual|ptxas [1-9]\d*/\d+|hardware sm_\d+", each) for each in record.values())
