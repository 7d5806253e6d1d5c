"""Find, in optimised IR, what would compile for another generation and mean something else there."""

from __future__ import annotations

import re
from collections.abc import Iterator

from fatpack.recompile.recipe import Fault

# These mean the same wherever LLVM accepts them, between GPUs of one wave size. The others take raw
# counters, register numbers, cache bits or descriptors, or spread matrices over lanes.
_PORTABLE = re.compile(
    r"""llvm\.amdgcn\.(
        work(item|group)\.id | (dispatch|implicitarg|kernarg\.segment|queue)\.ptr | dispatch\.id
      | groupstaticsize
      | is\.(shared|private) | lds\.kernel\.id | wavefrontsize | endpgm | unreachable
      | (s|wave|sched|sched\.group)\.barrier | iglp\.opt | s\.(sleep|setprio|memrealtime|memtime)
      | mbcnt | (inverse\.)?ballot | [if]cmp | (read|readfirst|write)lane | permlanex?16 | wave\.reduce
      | ds\.(b?permute|swizzle) | (update|mov)\.dpp8? | set\.inactive | strict\.wwm
      | rcp | rsq | sqrt | log | exp2 | sin | cos | fract | frexp | ldexp | class | div | trig\.preop | fmed3
      | fmad\.ftz | (fma|fmul)\.legacy | cube(id|ma|sc|tc) | cvt\.(pkrtz|pknorm|pk\.[iu]16|pk\.u8|off)
      | sffbh | [su]bfe | alignbyte | perm | lerp | m?q?sad | mul(hi)?\.[iu]24 | [su]dot[248] | fdot2
      | atomic\.(inc|dec)
    )(\.|$)""",
    re.VERBOSE,
)
# The interrupt and the clock have these numbers wherever they exist.
_SAME_MESSAGE = re.compile(r"llvm\.amdgcn\.s\.sendmsg(\(i32 (noundef )?1,|\.rtn\.i64\(i32 (noundef )?131\))")
_USE = re.compile(
    r'^define [^@\n]*@(?P<function>"[^"]*"|[\w.$-]+)|^module asm "(?P<module>[^"]+)"'
    r'|\bcall [^@"\n]*?(?:@(?P<intrinsic>llvm\.amdgcn\.[\w.]+)|\basm (?:\w+ )*"(?P<assembly>[^"]*)")',
    re.MULTILINE,
)
_ASSEMBLY = re.compile(r'(\bcall [^@"\n]*?\basm (?:\w+ )*")([^"]+)')
_COMMENT = re.compile(r"(;|//).*")
# One 32-bit ALU operation with no carry, hazard or modifier. The assembler says whether it exists.
_PLAIN_INSTRUCTION = re.compile(
    r"(v_((mov|not|and|or|xor|bfi|bfrev|perm|lsh[lr]rev|and_or|lshl_or)_b32|(ashrrev|bfe|min|max|med3|mul_lo|mul_hi)_[iu]32"
    r"|(mul|mad)_[iu]32_[iu]24|(add|sub|mul|fma)_f32|dot[248]_[fiu]32_[fiu]\d+)(_e32|_e64)?)"
    r"(\s*,?\s*(\$\d+|\$\{\d+\}|-?(0x[\da-f]+|[\d.]+)))+",
    re.IGNORECASE,
)


def generation_faults(text: str) -> Iterator[Fault]:
    """For IR that was written for another generation."""
    function = "the module"
    for use in _USE.finditer(text):
        function = use["function"] or function
        intrinsic, assembly = use["intrinsic"], _instructions(use["assembly"] or use["module"] or "")
        if (
            intrinsic
            and not _PORTABLE.match(intrinsic)
            and not _SAME_MESSAGE.match(text, use.start("intrinsic"))
        ):
            yield Fault(function, "intrinsic", f"{intrinsic} may mean something else on another generation")
        if assembly and not _PLAIN_INSTRUCTION.fullmatch(assembly):
            reason = f"its inline assembly {assembly[:80]!a} may mean something else on another generation"
            yield Fault(function, "inline-assembly", reason)


def without_comments(text: str) -> tuple[str, bool]:
    """Inline assembly that is only a comment is emptied. Also says whether any other is left."""
    text = _ASSEMBLY.sub(lambda match: match[0] if _instructions(match[2]) else match[1], text)
    return text, any(use["assembly"] or use["module"] for use in _USE.finditer(text))


def _instructions(assembly: str) -> str:
    unescaped = re.sub(r"\\([\dA-F]{2})", lambda match: chr(int(match[1], 16)), assembly)
    return _COMMENT.sub("", unescaped).strip()
