"""Breaking any one rule or pass fails a test."""

import importlib
import pkgutil
from dataclasses import replace

import pytest

from fatpack.core.errors import RefusedError
from fatpack.recompile.amdgpu import pipeline, rules
from fatpack.recompile.amdgpu.analysis.liveness import Liveness
from fatpack.recompile.amdgpu.dialects import DIALECTS
from fatpack.recompile.amdgpu.hazards import errata
from fatpack.recompile.amdgpu.passes import clauses, delays, entry, stack
from fatpack.recompile.amdgpu.passes.temporaries import Demand
from fatpack.recompile.amdgpu.rules import multiply
from fatpack.recompile.amdgpu.rules.rule import Rule
from fatpack.recompile.amdgpu.writing import layout
from tests.equipment.emulator import EmulationError
from tests.translation.test_entry import check_entry
from tests.translation.test_examples import EXAMPLES

FAILURES = (AssertionError, EmulationError, RefusedError, pytest.fail.Exception)
RULES = {
    name: rule
    for module in pkgutil.walk_packages(rules.__path__, f"{rules.__name__}.")
    for name, rule in vars(importlib.import_module(module.name)).items()
    if isinstance(rule, Rule)
}
STAGES = "before_rules", "after_rules", "after_errata"
STEPS = {step.__name__: step for it in DIALECTS.values() for stage in STAGES for step in getattr(it, stage)}
# The example that notices each breakage, unless it has the same name.
RULE_WITNESSES = {
    "CONVERT_CACHE_POLICY": "dlc load",
    "BUFFER_TO_SCRATCH": "scratch",
    "SWAP_COMPARE_AND_DATA": "compare and swap",
    "REFUSE_GDS": "GDS",
    "SEPARATE_MULTIPLY_ADD": "overlapping factor",
    "CONVERT_HARDWARE_REGISTER": "wave ID",
    "READ_REAL_TIME": "real time",
    "CHECK_MESSAGE": "message",
    "DROP_PREFETCH_HINT": "prefetch",
    "EXPAND_SDWA": "sdwa",
    "WIDEN_16_BIT_ENCODING": "upper registers",
    "REFUSE_INLINE_PAIRS": "inline pair",
    "SIGNED_DOT": "signed dot",
    "UNSIGNED_DOT": "negated dot",
    "FLOAT_DOT": "float dot",
    "SPLIT_DOT": "split dot",
    "EXPAND_DOT": "byte dots",
    "ADD_FLAT_OFFSET": "flat offset",
    "ADDRESS_SCRATCH": "odd negative scratch offset",
    "CHECK_HARDWARE_REGISTER": "cycle counter",
    "REPLACE_PREFETCH_HINT": "prefetch that can hang",
}
WORKAROUND_WITNESSES = {
    "priv-enabled-trap2-nop-bug": "trap",
    "vcmpx-permlane-hazard": "permlane",
    "d16-write-vgpr32": "half load",
    "valu-trans-use-hazard": "transcendental",
    "valu-partial-forwarding-hazard": "partial forwarding",
    "valu-mask-write-hazard": "mask write",
    "smem-to-vector-write-hazard": "vector write after a scalar load",
    "vmem-to-scalar-write-hazard": "scalar write after a store",
    "vcmpx-exec-war-hazard": "compare after a read of EXEC",
    "lds-branch-vmem-war-hazard": "LDS, a branch and a store",
}
PASS_WITNESSES = {
    (clauses, "resize_clauses"): "clause",
    (delays, "add_delays"): "delay",
    (entry, "add_prologue"): "sdwa",
    (stack, "stack_start"): "a spill below a stack that grows",
}
STEP_WITNESSES = {"order_cache_invalidations": "invalidation", "check_scratch_use": "another buffer"}
WITHOUT_EXPANSION = {
    "REFUSE_GDS",
    "CONVERT_HARDWARE_REGISTER",
    "CHECK_MESSAGE",
    "DROP_PREFETCH_HINT",
    "REFUSE_INLINE_PAIRS",
    "UNSIGNED_DOT",
    "CHECK_HARDWARE_REGISTER",
    "REPLACE_PREFETCH_HINT",
    "CHECK_MESSAGES",
    "REFUSE_GLOBAL_SHARE",
    "CHECK_GFX942_REGISTER",
    "REFUSE_LOADS_INTO_LDS",
}


@pytest.fixture(autouse=True)
def _nothing_remembered():
    pipeline._rewriter.cache_clear()
    yield
    pipeline._rewriter.cache_clear()


def assert_noticed(example):
    with pytest.raises(FAILURES):
        EXAMPLES[example].check()


def break_rule(monkeypatch, name, expand):
    rule = RULES[name]
    broken = replace(rule, expand=expand)
    monkeypatch.setattr(multiply, name, broken, raising=False)
    for route, dialect in DIALECTS.items():

        def rules_for(processor, dialect=dialect):
            return [broken if it is rule else it for it in dialect.rules_for(processor)]

        monkeypatch.setitem(DIALECTS, route, replace(dialect, rules_for=rules_for))


@pytest.mark.parametrize("name", RULES)
def test_without_a_rule(monkeypatch, name):
    break_rule(monkeypatch, name, lambda each, setting: None)
    assert_noticed(RULE_WITNESSES.get(name, name))


@pytest.mark.quick_share(41)
@pytest.mark.parametrize("kept", [slice(1, None), slice(-1)], ids=["first", "last"])
@pytest.mark.parametrize("name", sorted(RULES.keys() - WITHOUT_EXPANSION))
def test_without_one_line_of_an_expansion(monkeypatch, name, kept):
    def expand(each, setting):
        lines = RULES[name].expand(each, setting)
        return lines and lines[kept]

    break_rule(monkeypatch, name, expand)
    assert_noticed(RULE_WITNESSES.get(name, name))


# No translation sets two WMMAs side by side: only `verify` can meet that hazard.
@pytest.mark.parametrize("name", sorted(errata.WORKAROUNDS.keys() - {"wmma-hazard"}))
def test_without_a_workaround(monkeypatch, name):
    monkeypatch.setitem(errata.WORKAROUNDS, name, lambda function: [])
    assert_noticed(WORKAROUND_WITNESSES.get(name, name))


@pytest.mark.parametrize("name", STEPS)
def test_without_a_step_of_a_dialect(monkeypatch, name):
    for route, dialect in DIALECTS.items():
        stages = {
            stage: tuple(it for it in getattr(dialect, stage) if it is not STEPS[name]) for stage in STAGES
        }
        monkeypatch.setitem(DIALECTS, route, replace(dialect, **stages))
    assert_noticed(STEP_WITNESSES.get(name, name))


@pytest.mark.parametrize(("module", "name"), PASS_WITNESSES)
def test_without_a_pass(monkeypatch, module, name):
    monkeypatch.setattr(module, name, lambda *arguments: Demand() if module is entry else None)
    assert_noticed(PASS_WITNESSES[module, name])


@pytest.mark.parametrize("part", ["_move_sgprs", "_unpack_workitem_ids"])
def test_without_half_of_the_prologue(monkeypatch, part):
    monkeypatch.setattr(entry, part, lambda *arguments: [])
    with pytest.raises(FAILURES):
        check_entry("gfx1030", "gfx1100", set(), "xyz", 3, 32)


def test_without_lengthening_a_branch(monkeypatch):
    monkeypatch.setattr(layout, "BAD_BRANCH_DISTANCE", 1 << 20)
    assert_noticed("branch of 63 words")


def test_without_liveness(monkeypatch):
    monkeypatch.setattr(Liveness, "_solve_liveness", lambda self, function: None)
    assert_noticed("a register that a later block needs is no temporary")


def test_without_tracking_loads(monkeypatch):
    monkeypatch.setattr(
        Liveness, "_in_flight_before_each", lambda self, it: [(0, 0)] * (len(it.instructions) + 1)
    )
    assert_noticed("a register that a load will write is no temporary")
