"""From the table to a shared object. The IR is fatpack's own, so LLVM may run in this process."""

from __future__ import annotations

import hashlib

import llvmlite.binding as llvm

from fatpack.formats.host.linker import link
from fatpack.recompile.standin import exports
from fatpack.recompile.standin.builder import Unit
from fatpack.recompile.standin.table import table

_NEEDED = (
    "libc.so.6",
    "libm.so.6",
    "libdl.so.2",
    "libpthread.so.0",
)  # glibc 2.34 moved the last two into it.
_DIGEST_SIZE = 12


def shared_object(
    stem: str, major: int, capability: int, prefix: str, lacking: tuple[str, ...], foreign: tuple[str, ...]
) -> tuple[str, bytes]:
    """Its name and its content."""
    unit = Unit(table().libraries[stem], major, capability)
    exports.write(unit, prefix, lacking, foreign)
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple("x86_64-unknown-linux-gnu")
    machine = target.create_target_machine("x86-64", opt=0, reloc="pic", codemodel="small")
    module = llvm.parse_assembly(str(unit.module), llvm.create_context())
    module.verify()
    compiled = bytes(machine.emit_object(module))
    digest = hashlib.sha256(link(compiled, "", _NEEDED, exports.INITIALISER)).hexdigest()[:_DIGEST_SIZE]
    name = f"libfatpack-{stem}{major}-{digest}.so"
    return name, link(compiled, name, _NEEDED, exports.INITIALISER)
