"""What keeps a GPU from working, and lies outside the fat binaries that fatpack can change."""

from __future__ import annotations

import os
import re
from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import replace
from weakref import WeakKeyDictionary

from fatpack.core import xnack
from fatpack.core.errors import UsageError
from fatpack.core.model import Problem
from fatpack.core.target import Target, Vendor
from fatpack.formats.fatbin.model import Fatbin
from fatpack.formats.host.allow_list import AllowList, read_allow_list
from fatpack.formats.host.search import contains
from fatpack.formats.patchwork import whole
from fatpack.formats.source import Source
from fatpack.names import parse_target
from fatpack.operations.check.findings import Finding, blocked
from fatpack.planning.known_faults import ADVICE
from fatpack.planning.runtimes import Need, brought_runtimes, is_dropped, needs
from fatpack.runtime import HIDDEN_SPIRV_FLOOR, HIP_NAME, HSA_NAME, Floor, oldest_runtime
from fatpack.scan import aotriton
from fatpack.scan.coverage import support
from fatpack.scan.loose import is_kernel_file, kernel_folders
from fatpack.scan.packages import Package

OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"
_KPACK_OVERRIDES = ("ROCM_KPACK_PATH", "ROCM_KPACK_DISABLE")
_ANY_RUNTIME_KNOWS = b"gfx906"
_AOTRITON_LIBRARY = re.compile("(?:libaotriton|aotriton_v).*")
_ALLOW_LISTED = re.compile(r"(?:libtensorflow_\w+|_pywrap_tensorflow_internal|xla_rocm_plugin)\.so[.\d]*")
_MAY_HOLD_XLA = re.compile("tensorflow|xla|jax|pjrt")  # In the name of a library with AMD code.

# Reading one takes a pass over a large file, and each GPU asks.
_allow_lists = WeakKeyDictionary[Package, dict[str, AllowList]]()


def blockers(package: Package, gpu: Target, gaining: Container[str] = ()) -> Iterator[Finding]:
    """For an AMD GPU. `gaining` names the files that are about to get code for it."""
    yield from _runtimes(package, gpu, gaining)
    for path, allowed in _allow_lists_of(package).items():
        if allowed.accepts(gpu.processor) is False:
            yield blocked(
                path, gpu, "allow-list", "it accepts only a list of GPUs, and this one is not in it"
            )
    yield from _kpack(package, gpu, gaining) if package.kpack_parts else ()
    yield from _aotriton(package, gpu)


def warnings(package: Package, gpu: Target) -> Iterator[Problem]:
    """What may stand in an AMD GPU's way, and cannot be told from the files."""
    for path, allowed in _allow_lists_of(package).items():
        if allowed.accepts(gpu.processor) is None:
            problem = "accepts only a list of GPUs, which fatpack could not read; see its log"
            yield Problem("allow-list", f"{path} {problem}")
    if xnack.may_be_on(gpu) and _needs_xnack_off(package, gpu):
        yield xnack.warning(gpu.processor)


def leftover_override(gpu: Target) -> Iterator[Finding]:
    for name, value in sorted(os.environ.items()):
        if name.startswith(OVERRIDE) and value.strip():
            with suppress(UsageError):
                if parse_target(value).processor == gpu.processor:
                    continue
            detail = f"{name}={value} makes the runtime load another GPU's code; unset it"
            yield blocked("the environment", gpu, "override", detail)


def _runtimes(package: Package, gpu: Target, gaining: Container[str]) -> Iterator[Finding]:
    """Only those among the checked files: the machine's need not be the ones that will load the package."""
    asked = sorted(needs(package, gpu, gaining), key=lambda it: it.floor or Floor(()), reverse=True)
    if any(is_dropped(gpu, (need.linking.hip_major or 0,)) for need in asked):
        yield blocked(package.name, gpu, "runtime", "it links HIP 7 or later, which rejects this GPU")
    elif any(it.floor == HIDDEN_SPIRV_FLOOR and (it.linking.hip_major or 7) < 7 for it in asked):
        detail = (
            "it links a HIP before 7, which finds no SPIR-V in a compressed bundle or beside generic code"
        )
        yield blocked(package.name, gpu, "runtime", f"{detail}; try add-target --allow experimental")
    brought = brought_runtimes(package)
    objections: dict[str, str] = {}
    loadable = set[str]()
    for need in asked or [Need(gpu, oldest_runtime(gpu.processor, 0, None))]:
        for runtime in need.linked(brought):
            loadable.add(runtime.path)
            if objection := need.objection(runtime):
                objections.setdefault(runtime.path, objection)
    for name, source in (*package.files_named(HIP_NAME), *package.files_named(HSA_NAME)):
        if objection := objections.get(source.name):
            yield blocked(source.name, gpu, "runtime", f"this runtime {objection}")
        elif (source.name in loadable or HSA_NAME.fullmatch(name)) and _omits(source, gpu):
            yield blocked(source.name, gpu, "runtime", "this runtime does not know the GPU")


def _kpack(package: Package, gpu: Target, gaining: Container[str]) -> Iterator[Finding]:
    from fatpack.scan.kpack import CODE, faults

    for name in _KPACK_OVERRIDES:
        if os.environ.get(name, "0")[:1] not in ("", "0"):
            yield blocked(
                "the environment", gpu, "override", f"{name} keeps the runtime from these archives; unset it"
            )
    for input, split in ((it, it.split) for it in package.own_inputs if it.split):
        if not split.keys:
            yield blocked(input.name, gpu, CODE, "none of its kpack archives is here")
        for fault in faults.stale_additions(input.files[0], split, gpu.processor):
            yield blocked(input.name, gpu, faults.STALE, f"{fault}; {ADVICE}")
        if input.name not in gaining and (pack := faults.hiding_archive(input.files[0], split, gpu)):
            detail = f"{pack.file_name} lacks some of its kernels, and ROCm 7.14 looks in no other archive"
            yield blocked(input.name, gpu, CODE, detail)


def _omits(runtime: Source, gpu: Target) -> bool:
    content = whole(runtime)
    return not contains(content, gpu.processor.encode()) and contains(content, _ANY_RUNTIME_KNOWS)


def _allow_lists_of(package: Package) -> dict[str, AllowList]:
    if package not in _allow_lists:
        sources = {source.name: source for _, source in package.files_named(_ALLOW_LISTED)}
        for input in package.inputs:
            if Vendor.AMD in input.vendors and any(map(_MAY_HOLD_XLA.search, input.own_names)):
                sources[input.name] = input.source
        _allow_lists[package] = {path: it for path in sources if (it := read_allow_list(sources[path]))}
    return _allow_lists[package]


def _needs_xnack_off(package: Package, gpu: Target) -> bool:
    """A kernel file for xnack off may have a twin for xnack on."""

    def only(fatbin: Fatbin, is_on: bool) -> bool:
        wanted, other = (support(fatbin.images, replace(gpu, xnack=it)) for it in (is_on, not is_on))
        return bool(wanted and not other)

    binaries = (input for input in package.own_inputs if not is_kernel_file(input))
    groups = [[fatbin] for input in binaries for file in input.files for fatbin in file.fatbins]
    groups += (
        [it for input in files for it in input.files[0].fatbins]
        for files in kernel_folders(package.inputs).values()
    )
    return any(
        any(only(it, False) for it in each) and not any(only(it, True) for it in each) for each in groups
    )


def _aotriton(package: Package, gpu: Target) -> Iterator[Finding]:
    """A folder such as amd-gfx11xx serves only those of the family that the library names."""
    for title, families in aotriton.find_images(package):
        own, libraries = [it.name for it in families], package.files_named(_AOTRITON_LIBRARY)
        is_named = any(contains(whole(source), gpu.processor.encode()) for _, source in libraries)
        family = next((it.name for it in families if it.takes_in(gpu.processor)), None)
        if gpu.processor not in own and not (is_named and family):
            detail = f"AOTriton has kernels for {', '.join(own)} only"
            if family:
                whose = "its library was not built" if libraries else "no library that was named is built"
                detail = f"AOTriton has kernels for {family}, but {whose} for {gpu.processor}"
            detail += ". PyTorch can do without it"
            yield blocked(title, gpu, "aotriton", f"{detail}; to accept that, --exclude aotriton.images")
