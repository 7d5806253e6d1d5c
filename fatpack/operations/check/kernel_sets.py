"""Whether the file that a program would open, of a set of kernel files, is there and has the GPU's code."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator

from fatpack.core.errors import RefusedError
from fatpack.core.model import Problem
from fatpack.core.target import Target
from fatpack.operations.check.findings import Finding, Lack, State, blocked
from fatpack.planning import kernel_sets
from fatpack.planning.doubts import first_doubt
from fatpack.planning.hollows import Survey
from fatpack.planning.kernel_sets import CODE, support_of
from fatpack.planning.omissions import Omission
from fatpack.recompile.recipe import Policy
from fatpack.scan.coverage import Support, support
from fatpack.scan.halves import Group
from fatpack.scan.kernel_sets import KernelFile, KernelSet, sets_of
from fatpack.scan.packages import Package

_WHAT = {
    Support.NATIVE: "code",
    Support.GENERIC: "generic code",
    Support.COMPILED_AT_LOAD: "code that is compiled at load",
}


def findings(group: Group, gpu: Target, survey: Survey) -> Iterator[Finding | Lack]:
    views = kernel_sets.views_in(group)
    yield from (it for package in group for it in blockers(package, gpu))
    for files in (it for package in group for it in sets_of(package) if it.vendor is gpu.vendor):
        yield _finding(files, gpu, survey)
        for donor in dict.fromkeys(kernel_sets.misled(files, views, gpu)):
            if (opened := files.named_for(donor)) and not support_of(opened, gpu):
                detail = f"a host view sends its library to {_name(opened[0])}, which has no code for {gpu}"
                yield Lack(files.title, detail, [it.input for it in opened])


def blockers(package: Package, gpu: Target) -> Iterator[Finding]:
    for files in (it for it in sets_of(package) if it.named_for(gpu)):
        for file, fault in (it for it in kernel_sets.stale(files) if it[0].name.is_for(gpu)):
            yield blocked(file.input.name, gpu, kernel_sets.STALE, fault)


def warnings(package: Package, gpu: Target) -> Iterator[Problem]:
    if any(file.is_made for files in sets_of(package) for file in files.named_for(gpu)):
        yield kernel_sets.own_list(gpu)


def _finding(files: KernelSet, gpu: Target, survey: Survey) -> Finding | Lack:
    def covered(code: str, detail: str = "") -> Finding:
        return Finding(files.title, str(gpu), State.COVERED, code, detail)

    own = files.named_for(gpu)
    is_vacant = not own and not kernel_sets.occupant(files, gpu)
    opened = kernel_sets.fallbacks(files, gpu) if is_vacant else own
    if level := support_of(opened, gpu):
        used = (it.input for it in opened if support(it.images, gpu))
        if doubt := next(filter(None, (first_doubt(it, gpu, survey) for it in used)), None):
            state = State.BLOCKED if doubt.is_lack else State.COVERED
            return Finding(files.title, str(gpu), state, doubt.code, doubt.reason)
        if own:
            return covered(_code(level), f"covered by {_WHAT[level]}" * (level is not Support.NATIVE))
        best = max(reversed(opened), key=lambda it: support(it.images, gpu))
        fallback = f"the {_WHAT[level]} in {_name(best)}"
        return covered(_code(level), f"no file is named for it; the program must fall back on {fallback}")
    if is_vacant and kernel_sets.is_left_out(files, gpu):
        detail = "no file is named for it; the publisher built for this GPU, and these only for others"
        return covered(Omission.FOR_OTHER_GPUS.value, detail)
    detail = f"{_name(own[0])} holds no code for {gpu}" if own else f"no file for {gpu}"
    try:
        kernel_sets.plan_file(files, gpu, Policy())
    except RefusedError as error:
        return blocked(files.title, gpu, CODE, f"{detail}; {error.message.removeprefix(f'{files.title}: ')}")
    return Lack(files.title, detail, [files.donors])


def _name(file: KernelFile) -> str:
    folder = file.name.folder
    return file.path.removeprefix(posixpath.dirname(folder or file.path)).lstrip("/")


def _code(level: Support) -> str:
    return level.name.lower().replace("_", "-")
