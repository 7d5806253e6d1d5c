"""The ptxas options that a file stores. Only those listed here are understood, and each is spelled anew."""

from __future__ import annotations

import re

from fatpack.core.errors import RefusedError

_NUMBER, _TRUTH, _CACHE, _SWITCH = r"\d{1,5}", "true|false", "ca|cg|cs|lu|cv|wb|wt", None
# Long name: short name, and the values that it takes.
_KEPT = {
    "allow-expensive-optimizations": ("allow-expensive-optimizations", _TRUTH),
    "compile-only": ("c", _SWITCH),
    "def-load-cache": ("dlcm", _CACHE),
    "def-store-cache": ("dscm", _CACHE),
    "device-debug": ("g", _SWITCH),
    "device-function-maxrregcount": ("func-maxrregcount", _NUMBER),
    "device-stack-protector": ("device-stack-protector", _TRUTH),
    "disable-optimizer-constants": ("disable-optimizer-consts", _SWITCH),
    "dont-merge-basicblocks": ("no-bb-merge", _SWITCH),
    "extensible-whole-program": ("ewp", _SWITCH),
    "fmad": ("fmad", _TRUTH),
    "force-load-cache": ("flcm", _CACHE),
    "force-store-cache": ("fscm", _CACHE),
    "generate-line-info": ("lineinfo", _SWITCH),
    "legacy-bar-warp-wide-behavior": ("legacy-bar-warp-wide-behavior", _SWITCH),
    "make-errors-visible-at-exit": ("make-errors-visible-at-exit", _SWITCH),
    "maxntid": ("maxntid", rf"{_NUMBER}(,{_NUMBER}){{0,2}}"),
    "maxrregcount": ("maxrregcount", _NUMBER),
    "minnctapersm": ("minnctapersm", _NUMBER),
    "Ofast-compile": ("Ofc", "0|min|mid|max"),
    "opt-level": ("O", "[0-4]"),
    "optimize-float-atomics": ("opt-fp-atomics", _SWITCH),
    "override-directive-values": ("override-directive-values", _SWITCH),
    "position-independent-code": ("pic", _TRUTH),
    "preserve-relocs": ("preserve-relocs", _SWITCH),
    "register-usage-level": ("regUsageLevel", _NUMBER),
    "return-at-end": ("ret-end", _SWITCH),
    "sp-bounds-check": ("sp-bounds-check", _SWITCH),
    "suppress-debug-info": ("suppress-debug-info", _SWITCH),
}
# These change only what ptxas prints, or how long it takes.
_DROPPED = {
    "disable-warnings": ("w", _SWITCH),
    "machine": ("m", "64"),
    "split-compile": ("split-compile", _NUMBER),
    "verbose": ("v", _SWITCH),
    "warn-on-double-precision-use": ("warn-double-usage", _SWITCH),
    "warn-on-local-memory-usage": ("warn-lmem-usage", _SWITCH),
    "warn-on-spills": ("warn-spills", _SWITCH),
    "warning-as-error": ("Werror", _SWITCH),
}
_SILENCER = re.compile(r"--?suppress-[a-z-]+-(warning|info)")
_OPTIONS = _KEPT | _DROPPED
_LONG_NAMES = {
    spelling: name for name, (short, _) in _OPTIONS.items() for spelling in (f"--{name}", f"-{short}")
}
_JOINED = re.compile(r"(-[Om])(\d+)")


def safe_options(stored: str) -> list[str]:
    """An unknown option is refused and not dropped: it may change what the code computes."""
    words, options = iter(stored.split()), []
    for word in words:
        joined = _JOINED.fullmatch(word)
        spelling, equals, value = (joined[1], "=", joined[2]) if joined else word.partition("=")
        name = _LONG_NAMES.get(spelling)
        if name is None and _SILENCER.fullmatch(word):
            continue
        pattern = _OPTIONS[name][1] if name else None
        value = next(words, "") if pattern and not equals else value
        if name is None or not re.fullmatch(pattern or "", value, re.ASCII):
            raise RefusedError(
                f"its PTX asks for the ptxas option {word[:80]!a}, which is not allowed", "ptxas-option"
            )
        if name in _KEPT:
            options.append(f"--{name}={value}" if pattern else f"--{name}")
    return options
