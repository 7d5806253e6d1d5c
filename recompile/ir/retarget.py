"""Take the donor's name, and what was inferred from it, out of its IR."""

from __future__ import annotations

import re

from fatpack.core.target import Target
from fatpack.formats.device.bitcode import Strings, edit_attributes
from fatpack.formats.source import Source
from fatpack.recompile.ir.donors import native_wave_size

# What the optimiser concluded for the old GPU: on another, a kernel may need the queue or the like after all.
_INFERRED = re.compile(r"amdgpu-(no-(?!fine-grained|remote)[a-z-]+|agpr-alloc)")
_FEATURES, _PROCESSOR = "target-features", "target-cpu"
# The publisher's choices, as opposed to what the processor has.
_CHOSEN_FEATURES = ("wavefrontsize32", "wavefrontsize64", "cumode")
_VERSION_FLAG = re.compile(r'!"amd(?:gpu|hsa)_code_object_version", i32 \d+')
_FLAGS = re.compile(r"^!llvm\.module\.flags = !\{", re.MULTILINE)
_UNUSED_NUMBER = 1 << 30


def retarget_attributes(bitcode: Source, target: Target) -> tuple[bytes, int]:
    """The bitcode for `target`, and its wave size."""
    native = native_wave_size(target.processor)
    wave_sizes = set()

    def edit(strings: Strings) -> Strings:
        kept = {key: value for key, value in strings.items() if not _INFERRED.fullmatch(key)}
        if _PROCESSOR not in strings:  # Features without a processor guard a device library's branches.
            return kept
        chosen = [each for each in (strings.get(_FEATURES) or "").split(",") if each[1:] in _CHOSEN_FEATURES]
        wave_sizes.add(64 if "+wavefrontsize64" in chosen else native)
        kept[_PROCESSOR] = target.processor
        # From LLVM 23 on, clang writes only the features that the processor does not imply.
        if (features := [*chosen, *target.llvm_features]) or _FEATURES in kept:
            kept[_FEATURES] = ",".join(features)
        return kept

    return edit_attributes(bitcode, edit), max(wave_sizes, default=native)


def with_isa_version(text: str, target: Target) -> str:
    """The device libraries branch on this constant, unless the optimiser has folded it."""
    constant = re.compile(r"^(@__oclc_ISA_version = .*constant i32 )\d+", re.MULTILINE)
    return constant.sub(rf"\g<1>{isa_version(target)}", text)


def isa_version(target: Target) -> int:
    major, minor, stepping = target.processor[3:-2], target.processor[-2], target.processor[-1]
    return 1000 * int(major) + 100 * int(minor, 16) + int(stepping, 16)


def with_code_object_version(text: str, version: int) -> str:
    """IR that does not say would get the newest, whose hidden arguments lie elsewhere."""
    flag = f'!"amdhsa_code_object_version", i32 {100 * version}'
    if _VERSION_FLAG.search(text):
        return _VERSION_FLAG.sub(flag, text)
    node = f"\n!{_UNUSED_NUMBER} = !{{i32 1, {flag}}}\n"
    if _FLAGS.search(text):
        return _FLAGS.sub(rf"\g<0>!{_UNUSED_NUMBER}, ", text).replace(", }\n", "}\n") + node
    return f"{text}{node}!llvm.module.flags = !{{!{_UNUSED_NUMBER}}}\n"
