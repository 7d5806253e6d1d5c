"""ptxas computes many forms on constants. It judges the expected values, their record, and the compiler."""

from dataclasses import replace

import pytest

from tests.equipment.ptx import compile_as_released, compile_ptx
from tests.equipment.ptx_reference import families, folding, judging, kernels, provenance, sass, sass_sums
from tests.equipment.ptx_reference.case import each_row
from tests.equipment.ptx_reference.families import floats

CLAIMS = provenance.ptxas_claims(provenance.read())
MIXED = ["addc.u64 after sub", "subc.u32 after add", "madc.lo.u32 after sub", "sub.cc.u64 after add"]


def carries(*names):
    return [case for case in families.cases("carries") if case.name in names]


def assert_borne_out(cases, claims):
    folded = folding.fold(cases)
    assert not [f"{each.case.name}: {each.contradictions[0]}" for each in folded if each.contradictions]
    assert not provenance.overclaims(claims, provenance.ptxas_evidence(folded))


def test_ptxas_bears_out_a_share_of_the_record():
    claims = {form: CLAIMS[form] for form in list(CLAIMS)[::45]}
    assert len(claims) > 15
    assert_borne_out([case for case in folding.all_cases() if claims.keys() & case.forms], claims)


@pytest.mark.slow
def test_ptxas_contradicts_no_expected_value_and_bears_out_the_whole_record():
    assert_borne_out(folding.all_cases(), CLAIMS)


def test_a_claim_beyond_the_evidence_and_a_wrong_expectation_are_found():
    right, unfolded = floats.operation("mul.rn.f32"), floats.operation("fma.rn.f64")
    wrong = replace(floats.operation("add.rn.f32"), expect=floats.operation("add.rz.f32").expect)
    folded = folding.fold([right, unfolded, wrong])
    assert [bool(each.contradictions) for each in folded] == [False, False, True]
    evidence = provenance.ptxas_evidence(folded)
    ((count, total),) = evidence.values()
    assert not provenance.overclaims({"mul.rn.f32": (count, total)}, evidence)
    for claim in ({"mul.rn.f32": (count + 1, total)}, {"mul.rn.f32": (1, 1)}, {"fma.rn.f64": (1, total)}):
        assert provenance.overclaims(claim, evidence)


@pytest.mark.slow
def test_the_manuals_borrow_is_not_what_an_addition_reads():
    (case,) = carries("addc.u64 after sub")
    by_the_manual = each_row(lambda a, b, no_borrow: (a + b + 1 - no_borrow, 1 - no_borrow, no_borrow - 1))
    right, wrong = folding.fold([case, replace(case, expect=by_the_manual)])
    assert not right.contradictions and {it.output for it in wrong.contradictions} == {0, 1}


def test_by_ptxas_alone_mixed_chains_are_right_and_were_wrong_in_the_released_version():
    folded = folding.fold(carries(*MIXED), sass_sums.computed)
    planned = kernels.plan([each.as_case() for each in folded])
    text = kernels.module_text(planned)
    assert not judging.mistakes(judging.Emulated(compile_ptx(text).image), planned)
    wrong = judging.mistakes(judging.Emulated(compile_as_released(text)), planned)
    assert {case.name for case in wrong} == set(MIXED)


@pytest.mark.slow
def test_what_ptxas_leaves_of_a_carry_chain_gives_the_expected_flags():
    for each in folding.fold(families.cases("carries"), sass_sums.computed):
        assert not each.contradictions, each.case.name
        if each.case.name.startswith(("add", "sub")):
            flags = {(it.output, it.folded) for it in each.comparisons if it.output and it.is_confirmed}
            assert flags == {(1, 0), (1, 1), (2, 0), (2, 0xFFFFFFFF)}, each.case.name


@pytest.mark.parametrize(
    ("between", "stored"),
    [
        ("MOV R4, 0x1", {8: 2 << 32 | 1}),
        ("FADD R5, R5, 1", {}),
        ("DADD R3, R2, R2", {}),
        ("@P0 MOV R4, 0x1", {}),
        ("LOP3.LUT P0, R4, R4, 0x1, RZ, 0xc0, !PT", {}),
        ("PRMT R4, R5, 0x7610, R4", {}),
        ("CALL.REL.NOINC `(f)", {}),
        ("STG.E.64 [R2.64+0x8], RZ", {}),
    ],
)
def test_only_a_constant_that_surely_reaches_its_store_is_read(between, stored):
    lines = ["MOV R4, 0x7", "MOV R5, 0x2", between, "STG.E.64 desc[UR4][R2.64+0x8], R4"]
    assert sass.stores_in("".join(f"  /*0000*/  {line} ;  /* 0x00 */\n" for line in lines)) == stored
