"""Keep LLVM 22's back end from two steps that take a load to the wrong side of a fence or a barrier.

- It sinks a load into the branch that uses it, past either (LLVM's issue 181708). That step is left out.
- It reads through the scalar cache, which no fence empties, if the thread itself has not stored to the
  address before (LLVM's pull request 219991). It takes `s_nop` for such a store, so one follows each acquire.
"""

from __future__ import annotations

import re

_FENCE = re.compile(r"\n    fence |@llvm\.amdgcn\.s\.barrier")
_ACQUIRE = re.compile(r"\n    (?:fence|%.* = (?:load atomic|atomicrmw|cmpxchg)).* (?:acq|seq_cst).*")
_WITHIN_WAVE = re.compile(r'syncscope\("(wavefront|singlethread)')
_NOP = "\n    call void @llvm.amdgcn.s.nop(i16 0)"


def has_any(module: str) -> bool:
    return _FENCE.search(module) is not None


def without_stale_loads(module: str) -> str:
    return _ACQUIRE.sub(lambda it: it[0] if _WITHIN_WAVE.search(it[0]) else it[0] + _NOP, module)
