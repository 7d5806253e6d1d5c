"""A seeded share of the drawn kernels, and proof that their judge can fail."""

import functools
import itertools
import os
from dataclasses import replace

import pytest

from fatpack.core.errors import RefusedError
from tests.equipment import released
from tests.equipment.drawn import building, campaign, report
from tests.equipment.drawn.__main__ import main
from tests.equipment.drawn.cases import draw_case
from tests.equipment.drawn.compilers import NEW_CLANG
from tests.equipment.drawn.judging import Outcome, Verdict, judge
from tests.equipment.drawn.routes import families

SEED = 1
QUICK_KERNELS = 2  # For each family of routes.


def cases(family, is_wanted=lambda _case: True):
    """Those of the seed that suit, each with one destination."""
    for number in range(5000):
        case = draw_case(SEED, number)
        destinations = tuple(each for each in case.destinations if each.family == family)
        if destinations and is_wanted(case):
            yield replace(case, destinations=destinations[:1])


def simple_case():
    return next(cases("gfx1030 to gfx1100", lambda case: len(case.program.text) < 3000))


@pytest.mark.parametrize("family", [family.name for family in families()])
def test_drawn_kernels_translate_soundly(family):
    outcomes = (judge(case)[0] for case in cases(family))
    tried = itertools.islice(outcomes, QUICK_KERNELS + 2)
    unusable = {Verdict.REFUSED, Verdict.NOT_COMPILED, Verdict.BAD_SOURCE}
    judged = list(
        itertools.islice((each for each in tried if not unusable & set(each.verdicts)), QUICK_KERNELS)
    )
    assert [report.describe(outcome) for outcome in judged if outcome.faults] == []
    assert len(judged) == QUICK_KERNELS


@pytest.mark.slow
def test_a_thousand_translations():
    assert main(["--seed", str(SEED), "--count", "1000"]) == 0


def test_every_route_is_drawn():
    wanted = {(route.source, route.destination) for family in families() for route in family.routes}
    drawn = (draw_case(SEED, number) for number in range(2000))
    pairs = {(it.build.target.processor, to.target.processor) for it in drawn for to in it.destinations}
    assert pairs == wanted


def translate_as_released(image, destination):
    try:
        return released.translate(image, str(destination.target))
    except AssertionError as error:
        if "RefusedError" not in str(error):
            raise
        raise RefusedError("the released version refuses it", "refused") from None


def has_joinable_members(case):
    return case.build.level != "0" and "aligned(2)" in case.program.text


def is_wave64(case):
    return case.build.wave_size == 64 and case.build.compiler == NEW_CLANG


@pytest.mark.parametrize(
    ("verdict", "family", "is_wanted"),
    [
        (
            Verdict.DIFFERENCE,
            "gfx1151 to gfx1200",
            lambda case: is_wave64(case) and "pull(" in case.program.text,
        ),
        (Verdict.HAZARD, "gfx1030 to gfx1100", lambda case: is_wave64(case) and case.build.level == "0"),
        (Verdict.ABORT, "gfx900 to gfx803", has_joinable_members),
    ],
    ids=["a shuffle in wave64", "a carry's mask in wave64", "joined accesses on gfx803"],
)
def test_the_released_version_fails(verdict, family, is_wanted):
    suitable = itertools.islice(cases(family, is_wanted), 12)
    assert any(verdict in judge(case, translate_as_released)[0].verdicts for case in suitable)


def with_statement(case, statement):
    program = case.program
    return replace(
        program,
        text=program.text.replace("{\n    const u32 t = ITEM;", f"{{ const u32 t = ITEM; {statement}"),
    )


def test_the_cpu_notices_undefined_behaviour_and_races():
    case = simple_case()
    with pytest.raises(building.UnsoundKernel, match="undefined"):
        building.host_output(with_statement(case, "volatile u32 shifted = 1u << (t + 32);"))
    with pytest.raises(building.UnsoundKernel, match="race"):
        building.host_output(with_statement(case, "*(u32 *)out = t;"))


def test_a_source_that_differs_from_the_cpu_is_set_aside(monkeypatch):
    monkeypatch.setattr(building, "host_output", lambda program: program.initial_output)
    (outcome,) = judge(simple_case())
    assert outcome.family is None and list(outcome.verdicts) == [Verdict.BAD_SOURCE]


def die_on(number, case):
    if case.number == number:
        os._exit(1)
    return [Outcome(case.number, each.family, "", {}) for each in case.destinations]


def test_a_case_that_kills_its_process_is_a_crash_and_the_run_goes_on():
    outcomes = list(campaign.outcomes(SEED, 20, 1, functools.partial(die_on, 1)))
    assert [(each.number, list(each.faults)) for each in outcomes if each.faults] == [(1, [Verdict.CRASH])]
    assert sum(each.family is not None for each in outcomes) == 20


@pytest.mark.parametrize(
    ("verdict", "tolerated"), [(Verdict.HAZARD, 0), (Verdict.REFUSED, 3), (Verdict.BAD_SOURCE, 10)]
)
def test_what_fails_a_run_of_200(verdict, tolerated):
    def failures(count):
        verdicts = [{verdict: "why"}] * count + [{}] * (200 - count)
        return report.failures([Outcome(number, "route", "", each) for number, each in enumerate(verdicts)])

    assert not failures(tolerated) and failures(tolerated + 1)


def test_a_replay_keeps_its_files(tmp_path):
    case = simple_case()
    main(["--seed", str(SEED), "--replay", str(case.number), "--keep", str(tmp_path)])
    kept = {path.name for path in tmp_path.iterdir()}
    assert kept >= {"kernel.hip", "source.co", f"{case.destinations[0].target}.co"}
