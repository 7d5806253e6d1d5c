"""Replace each instruction by what the route's rules make of it."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from fatpack.recompile.amdgpu.isa.instruction import Instruction, UnsupportedError, instruction, spell
from fatpack.recompile.amdgpu.isa.operands import hides_float_constant
from fatpack.recompile.amdgpu.isa.registers import TTMPS
from fatpack.recompile.amdgpu.passes.labels import link_reserved_data, resolve_labels
from fatpack.recompile.amdgpu.passes.temporaries import Demand, NoFreeSgprError, NoFreeVgprError, Temporaries
from fatpack.recompile.amdgpu.program import Block, Function
from fatpack.recompile.amdgpu.reading.module import MEMO_LIMIT
from fatpack.recompile.amdgpu.rules.rule import PLACEHOLDER, Rule, Setting


class Rewriter:
    """Remembers the fate of each distinct instruction, for one route and wave size."""

    def __init__(self, rules: Sequence[Rule], rename: Callable[[str], str] | None, wave_size: int) -> None:
        """Without `rename`, source and destination share an instruction set."""
        self._rules = rules
        self._changes_generation = rename is not None
        self._setting = Setting(wave_size, rename or str)
        self._rule_for = cache(self._find_rule)
        self._single: dict[Instruction, Instruction] = {}
        self._several: dict[Instruction, tuple[str, ...]] = {}

    def rewrite(self, function: Function, temporaries: Temporaries) -> Demand:
        if len(self._single) > MEMO_LIMIT:
            self._single.clear()
            self._several.clear()
        rewritten = [self._rewrite_block(block, temporaries) for block in function.blocks]
        for block, instructions in zip(function.blocks, rewritten, strict=True):
            block.instructions = instructions
        resolve_labels(function)
        return temporaries.demand | Demand(uses_reserved_data=link_reserved_data(function))

    def _rewrite_block(self, block: Block, temporaries: Temporaries) -> list[Instruction]:
        single = self._single.get
        result: list[Instruction] = []
        # The last `s_mul_hi_u32` that an expansion made, while its result is still there to be used again.
        offset_scaling: Instruction | None = None
        for index, each in enumerate(block.instructions):
            if (new := single(each) or self._learn(each)) is not None:
                result.append(new)
                if offset_scaling and (
                    new.writes & (offset_scaling.reads | offset_scaling.writes) or new.opcode.is_call
                ):
                    offset_scaling = None
                continue
            expansion = self._expand(block, index, temporaries)
            result += expansion[1:] if expansion and expansion[0] is offset_scaling else expansion
            offset_scaling = (
                expansion[0] if len(expansion) == 2 and expansion[0].name == "s_mul_hi_u32" else None
            )
        return result

    def _expand(self, block: Block, index: int, temporaries: Temporaries) -> Sequence[Instruction]:
        each = block.instructions[index]
        try:
            return temporaries.fill_in(self._several[each], block, index, may_spill=False)
        except NoFreeSgprError:
            frugal = replace(self._setting, has_free_sgpr=False)
        except NoFreeVgprError:
            frugal = replace(self._setting, has_free_vgpr=False)
        return temporaries.fill_in(self._apply_rules(each, frugal), block, index, may_spill=True)

    def _learn(self, each: Instruction) -> Instruction | None:
        """The one instruction that `each` becomes, or None if it has an expansion."""
        if each in self._several:
            return None
        lines = self._apply_rules(each, self._setting)
        if len(lines) != 1 or PLACEHOLDER.search(lines[0]):
            self._several[each] = lines
            return None
        new = each if lines[0] == each.text else instruction(lines[0])
        new = self._single[each] = replace(new, link=each.link) if each.link else new
        return new

    def _apply_rules(self, each: Instruction, setting: Setting) -> tuple[str, ...]:
        try:
            name = setting.rename(each.opcode.name)
        except UnsupportedError as error:
            raise UnsupportedError.at(each, str(error)) from None
        if self._changes_generation and (each.reads | each.writes) & TTMPS:
            raise UnsupportedError.at(
                each, "the trap handler's registers hold other things on the destination"
            )
        if self._changes_generation and hides_float_constant(each):
            raise UnsupportedError.at(each, "a float constant's bits are in doubt in an integer operation")
        rule = self._rule_for(each.opcode.name, each.form)
        if rule is not None and (lines := rule.expand(each, setting)) is not None:
            return tuple(lines)
        return (
            each.text if name == each.opcode.name else spell(name, each.operands, each.modifiers, each.form),
        )

    def _find_rule(self, name: str, form: str) -> Rule | None:
        mnemonic = spell(name, (), form=form)
        matching = [rule for rule in self._rules if re.fullmatch(rule.mnemonics, mnemonic)]
        assert len(matching) <= 1, f"several rules match {mnemonic}"
        return matching[0] if matching else None
