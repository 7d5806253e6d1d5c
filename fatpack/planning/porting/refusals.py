"""Why a port is refused as a whole."""

from __future__ import annotations

import posixpath
import shlex
from collections.abc import Collection, Sequence

from fatpack.core.errors import RefusedError
from fatpack.core.gpus import processors
from fatpack.core.model import Waiver
from fatpack.core.target import Target, Vendor
from fatpack.core.wording import counted, first_of
from fatpack.planning.porting.subjects import Subject, Survey
from fatpack.recompile.ir.donors import why_not_compiled_for

_MEANINGS = {
    Waiver.VENDOR_LICENSED: "you have the right",
    Waiver.PARTIAL: "such calls may fail",
    Waiver.HOST_DISPATCH: "you take that risk",
}


def check_targets(wanted: Sequence[Target]) -> None:
    for target in wanted:
        if target.vendor is not Vendor.AMD:
            raise RefusedError(
                f"a port is for AMD's GPUs; `fatpack add-target` adds {target}", "other-vendor"
            )
        if processors()[target.processor].is_generic:
            raise RefusedError(f"PTX is compiled for one GPU; name it, and not {target}", "no-route")
        if reason := why_not_compiled_for(target):
            raise RefusedError(f"PTX cannot be compiled: {reason}", "no-route")


def check_has_work(surveys: Sequence[Survey]) -> None:
    if any(it.subjects for it in surveys):
        return
    names = first_of([it.package.name for it in surveys])
    if any(it.nvidias for it in surveys):
        problem = "all its CUDA code is NVIDIA's own, which fatpack neither changes nor copies"
        raise RefusedError(f"{names}: {problem}. Port what uses it", "nvidia-library")
    is_hip = any(Vendor.AMD in it.package.vendors for it in surveys)
    advice = ". It is built for AMD's GPUs, so `fatpack add-target` is what adds one" * is_hip
    raise RefusedError(f"{names}: no library or program in it uses CUDA{advice}", "no-cuda")


def check_obstacles(subjects: Sequence[Subject], waivers: Collection[Waiver]) -> None:
    """What no waiver lifts comes first. Otherwise it names every waiver that is needed."""
    if barred := [it for it in subjects if it.is_barred]:
        first = next(it for it in barred[0].obstacles if it.waiver is None)
        others = f". Nor can {counted(len(barred) - 1, 'other file')} be ported" * (len(barred) > 1)
        advice = ""
        if len(barred) < len(subjects):
            names = ",".join(posixpath.basename(it.path or it.name) for it in barred)
            advice = f". To port the rest, add --exclude {shlex.quote(names)}"
        raise RefusedError(f"{barred[0].name}: {first.reason}{others}{advice}", first.code)
    left = [(it, each) for it in subjects for each in it.obstacles if each.waiver not in waivers]
    if firsts := {it.waiver: (subject, it) for subject, it in reversed(left)}:
        ordered = [firsts[it] for it in _MEANINGS if it in firsts]
        reasons = ". Also, ".join(f"{subject.name}: {it.reason}" for subject, it in ordered)
        needed = [it for it in _MEANINGS if it in firsts]
        condition = " and ".join(_MEANINGS[it] for it in needed)
        raise RefusedError(f"{reasons}. If {condition}, add --allow {','.join(needed)}", ordered[0][1].code)
