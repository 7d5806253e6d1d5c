"""A DLL's host view: a section of code, and the tables by which Windows comes to know that code.

The code holds no address, so the base relocations stay as they are. Under Control Flow Guard, it is followed
by a longer copy of the table of functions that a pointer may lead to. The next section is the new exception
directory.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from fatpack.formats.host.view import call_sites, code, table
from fatpack.formats.host.view.imports import Use, no_view
from fatpack.formats.host.view.patches import Anchor, Patch
from fatpack.formats.host.view.source import PROPERTIES
from fatpack.formats.patchwork import Patchwork
from fatpack.formats.pe import headers as pe
from fatpack.formats.pe import layout, unwinding
from fatpack.formats.pe.load_config import GUARD_TABLE, GUARD_TABLE_OFFSET, LoadConfig, read_load_config
from fatpack.formats.pe.program import PeProgram
from fatpack.formats.pe.view_imports import Import, callers, pointer_count
from fatpack.formats.source import align_up

_SECTION, _FRAMES, _OLD_FRAMES = pe.short_name(table.SECTION), b".pdata", b".oldpdat"


def dispatching_calls(program: PeProgram, imports: Sequence[Import]) -> call_sites.CallSites:
    pointers = sum(pointer_count(program, it) for it in imports if it.name in PROPERTIES)
    return call_sites.dispatching_calls(program, {it.name: callers(program, it) for it in imports}, pointers)


def with_code(
    program: PeProgram, imports: Sequence[Import], viewed: Mapping[str, Sequence[Use]] | None
) -> tuple[Patchwork, list[Patch]]:
    """The file with the view's code in it, unused, and the patches that put it to use."""
    headers, config = program.headers, read_load_config(program.headers)
    if config.has_loader_patches:
        raise no_view("Windows rewrites its calls as it loads it")
    if len(headers.directories) <= pe.EXCEPTIONS:
        raise no_view("its header has no place for an exception directory")
    address = layout.end_address(headers)
    linked = code.link_for_windows({it.name: code.Slot(it.slot) for it in imports}, address)
    made = [
        use.redirected(linked.entries[it.name])
        for it in imports
        for use in (it.uses if viewed is None else viewed[it.name])
    ]

    content = linked.content.ljust(align_up(len(linked.content), code.ALIGNMENT), b"\0")
    if config.is_guarded:
        targets, patch = _guard_table(
            program, config, sorted(linked.entries.values()), address + len(content)
        )
        content, made = content + targets, [*made, patch]
    rows = b"".join(unwinding.ROW.pack(*row) for row in (*program.functions.rows, *linked.frames))
    directory = pe.Directory(align_up(address + len(content), headers.optional.section_alignment), len(rows))
    sections = [(_SECTION, Patchwork.of(content), pe.CODE), (_FRAMES, Patchwork.of(rows), pe.READ_ONLY)]
    return layout.with_sections(headers, sections), [*made, *_new_directory(headers, directory)]


def without_code(headers: pe.Headers) -> Patchwork:
    """Its patches must be undone first."""
    own = headers.indices_named(_SECTION)
    return layout.without_sections(
        headers, [*own, *(it for it in headers.indices_named(_FRAMES) if it - 1 in own)]
    )


def _new_directory(headers: pe.Headers, directory: pe.Directory) -> Iterator[Patch]:
    """Some tools go by the section's name instead, so the old one gives it up."""
    at = headers.directories_offset - headers.offset + pe.EXCEPTIONS * pe.Directory.LAYOUT.size
    yield Patch(Anchor.PE_HEADER, at, headers.directory(pe.EXCEPTIONS).pack(), directory.pack())
    for index in headers.indices_named(_FRAMES):
        at = headers.sections_offset - headers.offset + index * pe.Section.LAYOUT.size
        yield Patch(Anchor.PE_HEADER, at, headers.sections[index].name, _OLD_FRAMES)


def _guard_table(
    program: PeProgram, config: LoadConfig, entries: Sequence[int], address: int
) -> tuple[bytes, Patch]:
    """A function whose slot was loaded into a register is now called through the guard."""
    base, size, field = (
        program.headers.optional.image_base,
        config.guard_row_size,
        config.address + GUARD_TABLE_OFFSET,
    )
    rows = program.loaded_at(config.guard_table, config.guard_rows * size)
    if rows is None:
        raise no_view("it has Control Flow Guard, but no table of functions that the view could join")
    old = GUARD_TABLE.pack(base + config.guard_table, config.guard_rows)
    new = GUARD_TABLE.pack(base + address, config.guard_rows + len(entries))
    added = b"".join(pe.WORD.pack(it).ljust(size, b"\0") for it in entries)
    return rows.read() + added, Patch(Anchor.ADDRESS, field, old, new)
