"""Branches, and the ways to stop."""

from __future__ import annotations

from fatpack.recompile.ptx.blocks import RETURN
from fatpack.recompile.ptx.builder import Builder, number
from fatpack.recompile.ptx.errors import MalformedError, UnsupportedError
from fatpack.recompile.ptx.site import Site
from fatpack.recompile.ptx.syntax import BranchTargets, Label, Name, Operand
from fatpack.recompile.ptx.types import PRED, U32


def block_of(label: Label) -> str:
    return f"label{label.at}"


def _destination(site: Site, operand: Operand) -> str:
    label = site.frame.find(operand.name) if isinstance(operand, Name) else None
    if not isinstance(label, Label):
        raise MalformedError(f"{operand.name if isinstance(operand, Name) else 'its operand'} is no label")
    return block_of(label)


def _branch(site: Site) -> None:
    site.take("uni")
    block, guard = _destination(site, *site.operands(1)), site.instruction.guard
    if guard:
        site.builder.branch_if(site.read(guard, PRED), block)
    else:
        site.builder.leave(f"br label %{block}")


def _branch_by_index(site: Site) -> None:
    site.need("idx")
    site.take("uni")
    index, table = site.operands(2)
    targets = site.frame.find(table.name) if isinstance(table, Name) else None
    if not isinstance(targets, BranchTargets):
        raise MalformedError("expected a list of branch targets")
    *blocks, last = (_destination(site, Name(label)) for label in targets.labels)
    chosen = site.read(index, U32)
    for at, block in enumerate(blocks):  # LLVM makes a switch of these, and `stragglers` need know none.
        site.builder.branch_if(site.builder.compare("eq", chosen, at), block)
    site.builder.leave(f"br label %{last}")


def _return(site: Site) -> None:
    site.take("uni")
    site.operands(0)
    if site.opcode == "exit" and not site.frame.function.is_kernel:
        raise UnsupportedError("a called function cannot end only some lanes of a wave")
    site.builder.leave(f"br label %{RETURN}")


def abort(builder: Builder) -> None:
    builder.intrinsic("trap", "void")
    builder.leave("unreachable")


def _sleep(site: Site) -> None:
    """Any time up to twice what is asked will do."""
    site.read(site.operands(1)[0], U32)
    site.builder.intrinsic("amdgcn.s.sleep", "void", number("i32", 0))


LOWERINGS = {
    "bra": _branch,
    "brx": _branch_by_index,
    "ret": _return,
    "exit": _return,
    "trap": lambda site: abort(site.builder),
    "brkpt": lambda site: abort(site.builder),
    "nanosleep": _sleep,
}
