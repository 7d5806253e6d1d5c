"""`check`'s verdict on CUDA code for an AMD GPU."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from fatpack.cli.render.names import FileNames
from fatpack.cli.terminal import Block, Line
from fatpack.core.model import Waiver

if TYPE_CHECKING:
    from fatpack.operations.check import Portability

_LABELS = {"vendor-licensed": "licence", "host-dispatch": "risk"}


def portability(files: Sequence[Portability], arguments: str, verbose: bool) -> Iterator[Block]:
    """They are all for one GPU. `arguments` name the paths."""
    gpu, possible = files[0].target, [it for it in files if it.is_possible]
    waivers = dict.fromkeys(waiver for it in possible for waiver in it.waivers)
    is_whole = len(possible) == len(files) and Waiver.PARTIAL not in waivers
    ability = "can make a copy" if is_whole else "can do only a part" if possible else "cannot make a copy"
    yield Line(f"{gpu}: no, this is built for CUDA, and port {ability} for the GPU", "bold red")
    names, reasons = FileNames(it.path for it in files), dict[tuple[str, str], list[str]]()
    for file in files:
        for at, problem in enumerate(file.obstacles):
            label = _LABELS.get(problem.code, "missing") if file.is_possible or at else "cannot port"
            reasons.setdefault((label, problem.message), []).append(file.path)
    for (label, reason), paths in reasons.items():
        yield Line(f"  {label}: {names.of(paths)}: {reason}")
    lacks = dict.fromkeys(name for it in files for name in (*it.missing_calls, *it.missing_kernels))
    yield from (Line(f"    {name}") for name in lacks if verbose)
    if untried := [it.path for it in possible if not it.is_tried]:
        yield Line(f"  not tried: some PTX of {names.of(untried)}, so port may still refuse a kernel")
    if len(possible) == len(files):
        allowing = f" --allow {','.join(waivers)}" * bool(waivers)
        yield Line(f"Next: fatpack port {arguments} {gpu}{allowing} -o ported")
