"""Bundles that fatpack 0.1.0 compiled from PTX. They do not hold that PTX, and only it shows their faults."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from fatpack.core.model import Problem
from fatpack.core.wording import first_of
from fatpack.formats.fatbin.model import ImageKind
from fatpack.formats.source import sha256
from fatpack.planning import known_faults
from fatpack.recompile.recipe import PTXAS_MEANINGS
from fatpack.scan.inputs import Input
from fatpack.scan.packages import Package

_ADVICE = "run add-target on the CUDA file again"


class EarlyPorts:
    def __init__(self) -> None:
        self._bundles: dict[tuple[int, str], str] = {}  # By the caller's number and the PTX's digest.

    def note(self, input: Input, number: int) -> None:
        changes = (change for file in input.files if file.manifest for change in file.manifest.changes)
        for change in changes:
            is_port = change.target.startswith("gfx") and not change.source.startswith("gfx")
            if is_port and "known-instructions" in change.checks and PTXAS_MEANINGS not in change.checks:
                self._bundles[number, change.source_sha256] = input.name

    def judge(self, packages: Iterable[Package]) -> Iterator[tuple[int, Problem]]:
        """A fault where the PTX is in the packages and has one, and a warning where it is not there."""
        if not self._bundles:
            return
        from fatpack.recompile.ptx.miscompiled import miscompiled_kernels

        wanted = {digest for _, digest in self._bundles}
        texts = (ptx for package in packages for input in package.inputs for ptx in _every_ptx(input))
        found = {digest: miscompiled_kernels(ptx) for ptx in texts if (digest := sha256([ptx])) in wanted}
        for (number, digest), name in self._bundles.items():
            if digest not in found:
                doubt = (
                    "fatpack 0.1.0 compiled it from PTX, and got carries between additions and subtractions, "
                    f"and some float constants, wrong; {_ADVICE}, or verify both together to know"
                )
                yield number, Problem("early-port", f"{name}: {doubt}")
            elif kernels := found[digest]:
                fault = f"{first_of(list(kernels))}: {next(iter(kernels.values()))}"
                yield number, Problem(known_faults.CODE, f"{name}: {fault}; {_ADVICE}")


def _every_ptx(input: Input) -> Iterator[bytes]:
    for fatbin in (it for file in input.files for it in file.fatbins):
        yield from (fatbin.open().content(it).read() for it in fatbin.images if it.kind is ImageKind.PTX)
