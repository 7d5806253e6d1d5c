"""What LLVM 22 knows of each AMD processor: its subtarget features, and its exported helpers' values."""

import hashlib
import re
from functools import cache
from pathlib import Path

from tests.equipment import judges, llvm_programs
from tests.equipment.cache import cached_directory

# The mangled name of a function of the subtarget alone. VOPD's family cannot be asked for without VOPD.
_HELPER = re.compile(
    r" T (_ZN4llvm6AMDGPU(?:7IsaInfo)?\d+((has|supports|get)(?!VOPDEncoding)(?:(?!NS_)\w)+)"
    r"E[RP]KNS_15MCSubtargetInfoE)$",
    re.MULTILINE,
)


def features_of(processor: str) -> frozenset[str]:
    """Implied features are included, and so is the default wave size. An unknown name is a KeyError."""
    return frozenset(word for word in _table()[processor] if "=" not in word)


def helpers_of(processor):
    """By name. Many test the generation, and no feature."""
    return dict(word.split("=") for word in _table()[processor] if "=" in word)


def known_processors():
    return _table().keys()


def _source():
    """LLVM installs no header for the helpers, so they are declared from its library's symbols."""
    judges.require_llvm_libraries()
    symbols = judges.run("llvm-nm-22", judges.LLVM_LIBRARY.with_name("libLLVMAMDGPUUtils.a"))
    rows = (
        f'X({"unsigned" if verb == "get" else "bool"}, {name}, "{symbol}")'
        for symbol, name, verb in _HELPER.findall(symbols)
    )
    text = f"#define HELPERS(X) {' '.join(rows)}\n{Path(__file__).with_suffix('.cpp').read_text()}"
    name = f"features-source-{hashlib.sha256(text.encode()).hexdigest()[:12]}"
    return (
        cached_directory(name, lambda directory: (directory / "features.cpp").write_text(text))
        / "features.cpp"
    )


@cache
def _table():
    rows = map(str.split, judges.run(str(llvm_programs.build(_source(), "amdgpudesc"))).splitlines())
    return {processor: words for processor, *words in rows}
