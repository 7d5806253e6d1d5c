"""Pack cases into the kernels of one PTX module."""

import itertools
import math
import random
import re
from dataclasses import dataclass, replace

from tests.equipment.ptx_reference.case import INPUTS, OUTPUTS, Case
from tests.equipment.ptx_reference.operands import canonical, table, type_of
from tests.equipment.ptx_reference.types import register

VERSION, ARCHITECTURE = (8, 1), 90
HEAD = f".version {VERSION[0]}.{VERSION[1]}\n.target sm_{ARCHITECTURE}\n.address_size 64\n"
SLOT = 8  # Bytes for each input and each output.
CELL = 64  # Bytes of global memory, at %cell, and of dynamic shared memory, for each thread.
PARAMETER = bytes(range(0x71, 0x91))  # The argument `bytes`.
CASES_IN_A_KERNEL = 32
# Each sets %thread, the number in the block, and %row.
_ALONE = "mov.u32 %thread, 0; mov.u32 %row, %ctaid.x;"
IN_A_LINE = """
mov.u32 %thread, %tid.x; mov.u32 %t0, %ctaid.x; mov.u32 %t1, %ntid.x; mad.lo.u32 %row, %t0, %t1, %thread;
"""
_IN_SPACE = """
mov.u32 %t0, %tid.z; mov.u32 %t1, %ntid.y; mov.u32 %t2, %tid.y; mad.lo.u32 %t0, %t0, %t1, %t2;
mov.u32 %t3, %ntid.x; mov.u32 %t2, %tid.x; mad.lo.u32 %thread, %t0, %t3, %t2;
mov.u32 %t2, %ntid.z; mul.lo.u32 %t3, %t3, %t1; mul.lo.u32 %t3, %t3, %t2;
mov.u32 %t0, %ctaid.z; mov.u32 %t1, %nctaid.y; mov.u32 %t2, %ctaid.y; mad.lo.u32 %t0, %t0, %t1, %t2;
mov.u32 %t1, %nctaid.x; mov.u32 %t2, %ctaid.x; mad.lo.u32 %t0, %t0, %t1, %t2;
mad.lo.u32 %row, %t0, %t3, %thread;
"""
PROLOGUE = f"""
.reg .b32 %thread, %row, %t<8>;
.reg .b64 %in, %out, %cell, %w<8>;
.reg .b16 %h<4>;
.reg .pred %p<4>;
{{numbering}}
ld.param.u64 %cell, [cells]; cvta.to.global.u64 %cell, %cell; mad.wide.u32 %cell, %row, {CELL}, %cell;
ld.param.u64 %in, [inputs]; cvta.to.global.u64 %in, %in;
ld.param.u64 %out, [outputs]; cvta.to.global.u64 %out, %out;
"""
_SINGLE_PRECISION = re.compile(r"\.(f32|bf16)")


@dataclass(frozen=True)
class Kernel:
    name: str
    cases: tuple[Case, ...]
    kinds: tuple[str, ...]
    rows: list[tuple[int, ...]]
    block: tuple[int, int, int]
    grid: tuple[int, int, int]
    is_mostly_ftz: bool

    @property
    def output_count(self):
        return sum(len(case.outputs) for case in self.cases)


def plan(cases, scale=1, seed=0):
    """Single-precision cases appear twice: among many `.ftz` operations, and among few or none."""
    groups = {}
    for case in cases:
        size = case.rows if case.grid else case.rows * scale
        shape = (tuple(map(canonical, case.inputs)), size, case.block, case.grid, case.ends_threads and case)
        groups.setdefault((*shape, "some" if ".ftz" in case.body else "none"), []).append(case)
        if any(map(_SINGLE_PRECISION.search, case.forms)):
            groups.setdefault((*shape, "most"), []).append(case)
    kernels = []
    for (kinds, size, block, grid, _, ftz), members in groups.items():
        rows, grid = table(kinds, size, seed), grid or (size // math.prod(block), 1, 1)
        assert math.prod(grid) * math.prod(block) == size
        # One instruction that needs denormals can decide the mode of its whole kernel.
        count = 1 if ftz == "most" else CASES_IN_A_KERNEL
        for start in range(0, len(members), count):
            batch = tuple(members[start : start + count])
            kernels.append(
                Kernel(f"k{len(kernels)}_{ftz}_ftz", batch, kinds, rows, block, grid, ftz == "most")
            )
    return kernels


def with_uniform_operands(kernel, count=32):
    """A block of one thread for each of a few rows, so that a compiler can use scalar instructions."""
    rows = random.Random(0).sample(kernel.rows, count)
    return replace(kernel, rows=rows, block=(1, 1, 1), grid=(count, 1, 1))


def module_text(kernels):
    cases = [case for kernel in kernels for case in kernel.cases]
    declarations = dict.fromkeys(text for case in cases for text in (case.declarations, *case.tables))
    return "\n".join((HEAD, *declarations, *map(_kernel_text, kernels)))


def opening(name, numbering):
    return (
        f".visible .entry {name}(.param .u64 inputs, .param .u64 outputs, .param .u64 cells,\n"
        f"    .param .align 16 .b8 bytes[{len(PARAMETER)}])\n{{\n{PROLOGUE.format(numbering=numbering)}"
    )


def case_text(case, number, offsets):
    """Its body, and the stores of its outputs at the next `offsets` from %out."""
    outputs = list(zip(OUTPUTS, map(register, case.outputs), strict=False))
    lines = ["{", *(f".reg .{kind} {name};" for name, kind in outputs)]
    lines += [case.body.replace("$", f"$case{number}_")]
    return [*lines, *(_store(name, kind, next(offsets)) for name, kind in outputs), "}"]


def _kernel_text(kernel):
    lines = [
        opening(kernel.name, _numbering(kernel)),
        f"mad.wide.u32 %in, %row, {SLOT * len(kernel.kinds)}, %in;",
        f"mad.wide.u32 %out, %row, {SLOT * kernel.output_count}, %out;",
        *_ballast(kernel),
    ]
    for index, kind in enumerate(kernel.kinds):
        lines += _load(INPUTS[index], register(type_of(kind)), index * SLOT)
    offsets = itertools.count(0, SLOT)
    for number, case in enumerate(kernel.cases):
        lines += case_text(case, number, offsets)
    return "\n".join((*lines, "ret;\n}\n"))


def _numbering(kernel):
    if kernel.block == (1, 1, 1):
        return _ALONE
    return IN_A_LINE if kernel.block[1:] == kernel.grid[1:] == (1, 1) else _IN_SPACE


def _load(name, kind, offset):
    yield f".reg .{kind} {name};"
    if kind == "pred":
        yield f"ld.global.u32 %t0, [%in+{offset}]; setp.ne.u32 {name}, %t0, 0;"
    else:
        yield f"ld.global.{kind} {name}, [%in+{offset}];"


def _store(name, kind, offset):
    if kind == "pred":
        return f"selp.u32 %t0, 1, 0, {name}; st.global.u32 [%out+{offset}], %t0;"
    return f"st.global.{kind} [%out+{offset}], {name};"


def _ballast(kernel):
    """Arithmetic that no thread reaches, enough to outvote the cases on how denormals are treated."""
    if not kernel.is_mostly_ftz and not any(".ftz" in case.body for case in kernel.cases):
        return []
    count = 5 * sum(len(_SINGLE_PRECISION.findall(case.body)) for case in kernel.cases) + 2
    step = f"fma.rn{'.ftz' * kernel.is_mostly_ftz}.f32 %t1, %t1, %t1, %t1;"
    skip = "setp.ne.u64 %p0, %cell, 0; @%p0 bra $start; mov.b32 %t1, %row;"
    return [skip, *[step] * count, "st.global.b32 [%out], %t1;", "$start:"]
