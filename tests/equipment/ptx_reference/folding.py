"""Ask ptxas what the cases mean: given constants for operands, it computes many results as it compiles."""

import itertools
import os
import re
from dataclasses import dataclass, replace
from functools import cached_property

from fatpack.core.target import Target
from fatpack.recompile.toolchain import ptxas
from tests.equipment import judges
from tests.equipment.ptx_reference import families, kernels, literals, sass
from tests.equipment.ptx_reference.case import Case
from tests.equipment.ptx_reference.expectations import Unspecified, allows
from tests.equipment.ptx_reference.operands import canonical, table
from tests.equipment.ptx_reference.types import register, width, wrap

# In the others a result depends on other threads or on the launch, and one thread's constants say nothing.
_UNFOLDED = (
    "atomics",
    "barriers",
    "warps",
    "special_registers",
    "matrix_moves",
    "matrix_products",
    "async_copies",
)
FAMILIES = tuple(name for name in families.NAMES if name not in _UNFOLDED)
FIRST_RESULT = 1 << 16  # From %out. No case stores that far from a pointer, so results are told by it.
_ROWS_IN_A_KERNEL, _ROWS_IN_A_RUN = 64, 8192  # ptxas takes more than twice as long for twice as much.
_TRIAL_ROWS = 12
_SINGLE_SUM = re.compile(r"(add|sub)(\.rn)?(\.ftz)?(\.sat)?\.f32")


@dataclass(frozen=True)
class Folded:
    case: Case
    rows: list[tuple[int, ...]]
    results: list[tuple[int | None, ...]]  # None where ptxas left the work to the GPU.

    @cached_property
    def comparisons(self):
        """One for each result that is specified."""
        widths = [32 if kind == "pred" else width(register(kind)) for kind in self.case.outputs]
        return [
            Comparison(row, index, bits, wanted[index], found[index])
            for row, wanted, found in zip(self.rows, self.case.expect(self.rows), self.results, strict=True)
            for index, bits in enumerate(widths)
            if not isinstance(wanted[index], Unspecified)
        ]

    @cached_property
    def contradictions(self):
        differing = (it for it in self.comparisons if it.folded is not None and not it.is_confirmed)
        return [it for it in differing if not self._is_slip(it)]

    def _is_slip(self, comparison):
        """When the signs differ, ptxas 12.9 and 13.5 round some ties of a sum toward zero, and not to even.

        ptxas 13.0, IEEE 754 and the manual agree with the reference. Such a result confirms nothing.
        """
        is_sum = any(map(_SINGLE_SUM.fullmatch, self.case.forms[-1:]))
        return is_sum and comparison.folded % 2 == 1 and comparison.expected == comparison.folded + 1

    def as_case(self):
        """The case with ptxas's results for expectations, so that it judges a compiler by them alone."""
        found = dict(zip(self.rows, self.results, strict=True))

        def expect(rows):
            return [tuple(Unspecified() if it is None else it for it in found[row]) for row in rows]

        return replace(self.case, expect=expect)


@dataclass(frozen=True)
class Comparison:
    row: tuple[int, ...]
    output: int
    bits: int
    expected: object
    folded: int | None

    @property
    def is_confirmed(self):
        return self.folded is not None and allows(self.expected, self.folded, self.bits)

    def __str__(self):
        wanted = hex(wrap(self.expected, self.bits)) if isinstance(self.expected, int) else self.expected
        operands = ", ".join(map(hex, self.row))
        return f"output {self.output} of ({operands}) is {self.folded:#x} to ptxas, and not {wanted}"


def all_cases():
    cases = (case for name in FAMILIES for case in families.cases(name))
    return [case for case in cases if not (case.grid or case.ends_threads or case.needs_warps)]


def fold(cases, compute=None):
    """On the rows that the compiler is tested on. A case of several inputs is first tried on a few."""
    rows = {case: list(dict.fromkeys(table(tuple(map(canonical, case.inputs)), case.rows))) for case in cases}
    few = {case: each[:: len(each) // _TRIAL_ROWS | 1] for case, each in rows.items() if len(case.inputs) > 1}
    trials = _results(few, compute)
    unfolded = {case for case in few if all(it is None for each in trials[case] for it in each)}
    results = _results({case: rows[case] for case in cases if case not in unfolded}, compute)
    return [
        Folded(case, each, results.get(case, [(None,) * len(case.outputs)] * len(each)))
        for case, each in rows.items()
    ]


def _results(rows_of, compute):
    pieces = [
        (case, rows[start : start + _ROWS_IN_A_KERNEL])
        for case, rows in rows_of.items()
        for start in range(0, len(rows), _ROWS_IN_A_KERNEL)
    ]
    found = {case: [] for case in rows_of}
    step = _ROWS_IN_A_RUN // max((len(rows) for _, rows in pieces), default=1)
    for start in range(0, len(pieces), step):
        batch = pieces[start : start + step]
        stores = sass.stored_constants(_assemble(_module_text(batch)), compute)
        for number, (case, rows) in enumerate(batch):
            values = map(stores[f"k{number}"].get, itertools.count(FIRST_RESULT, kernels.SLOT))
            found[case] += [tuple(next(values) for _ in case.outputs) for _ in rows]
    return found


def _assemble(text):
    assembler = next(it for it in ptxas.installed() if os.path.samefile(it.path, judges.nvidia_tool("ptxas")))
    result = assembler.assemble(text.encode(), Target(f"sm_{kernels.ARCHITECTURE}"), [])
    assert isinstance(result, bytes), result
    return result


def _module_text(pieces):
    """A kernel for each pair of a case and some rows, which computes them one after the other."""
    declarations = dict.fromkeys(case.declarations for case, _ in pieces)
    texts = (_kernel_text(f"k{number}", *piece) for number, piece in enumerate(pieces))
    return "\n".join((kernels.HEAD, *declarations, *texts))


def _kernel_text(name, case, rows):
    lines, offsets = [kernels.opening(name, kernels.IN_A_LINE)], itertools.count(FIRST_RESULT, kernels.SLOT)
    for number, row in enumerate(rows):
        lines += ["{", literals.definitions(case, row), *kernels.case_text(case, number, offsets), "}"]
    return "\n".join((*lines, "ret;\n}\n"))
