"""A runner that tells in seconds whether a recipe would be refused. It gives no image.

It runs the real recipe: on the whole of a small donor, and on a sample of a large one's kernels.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

from fatpack.core.errors import RefusedError, ToolError
from fatpack.core.gpus import processors
from fatpack.core.model import Method
from fatpack.execute.jobs import Built, Runner, open_runner
from fatpack.formats.source import Source
from fatpack.recompile.amdgpu.analysis.sampling import Sampler
from fatpack.recompile.build import build, read_donor
from fatpack.recompile.planner import is_refused_by_instructions
from fatpack.recompile.recipe import Ir, Product, Recipe

_LARGEST_COMPILED = 64 << 10
_MOST_PTX = 8 << 20  # For an AMD GPU, in all.


@dataclass(frozen=True)
class Rehearsal(Runner):
    _samplers: dict[tuple[Method, str, str], Sampler] = field(default_factory=dict)
    _known: dict[tuple[Recipe, str], Built | RefusedError] = field(default_factory=dict)
    _read: list[int] = field(default_factory=list)  # The sizes of the PTX that was tried.

    def attempt(self, recipe: Recipe, donor: Source) -> Built:
        """A plan may be tried again, and a sampler would then find nothing new in the same donor."""
        key = recipe, donor.name
        if key not in self._known:
            try:
                product, untried = self._rehearse(recipe, donor)
                self._known[key] = Built(recipe, replace(product, image=b""), "", "", untried=untried)
            except RefusedError as error:
                self._known[key] = error
        outcome = self._known[key]
        if isinstance(outcome, RefusedError):
            raise outcome
        return outcome

    def _rehearse(self, recipe: Recipe, donor: Source) -> tuple[Product, int]:
        """With the number of kernels that were not tried. IR that is not compiled counts as one."""
        if recipe.ir is Ir.PTX and not recipe.uses_ptxas and sum(self._read) + donor.size <= _MOST_PTX:
            self._read.append(donor.size)
            if product := self._tried(recipe, donor, frozenset()):  # It stops short of machine code.
                return product, 0
        if recipe.ir:
            is_quick = recipe.ir is not Ir.PTX and donor.size <= _LARGEST_COMPILED
            product = self._tried(recipe, donor, None) if is_quick else None
            return (product, 0) if product else (Product(b"", 1, ()), 1)
        if not is_refused_by_instructions(recipe):
            return build(replace(recipe, needs_llvm=False), donor, frozenset()), 0
        code = read_donor(recipe, donor)
        count, sample = len(code.kernels), frozenset(self._sampler(recipe).choose(code))
        product = self._tried(recipe, donor, sample) if sample else None
        return (product, count - len(sample)) if product else (Product(b"", count, ()), count)

    def _sampler(self, recipe: Recipe) -> Sampler:
        ends = recipe.source.processor, recipe.result.processor
        return self._samplers.setdefault((recipe.method, *ends), Sampler(processors()[ends[1]]))

    def _tried(self, recipe: Recipe, donor: Source, sample: frozenset[str] | None) -> Product | None:
        with suppress(ToolError):  # A tool that is missing here says nothing about the donor.
            return self.run(recipe, donor.name, donor.read(0, donor.size), sample)
        return None


@contextmanager
def open_rehearsal() -> Iterator[Rehearsal]:
    """It has one thread, since each sample depends on those before it."""
    with open_runner(jobs=1) as runner:
        yield Rehearsal(runner.executor, runner.workers, cache=None)
