"""What is kept beside pyelftools, for speed, must agree with it."""

import pytest
from elftools.elf import constants, enums
from elftools.elf.elffile import ELFFile

from fatpack.formats import elf
from fatpack.formats.host.machines import MACHINES
from fatpack.formats.host.relocations import relocation_rows
from fatpack.formats.host.tables import read_tables
from fatpack.formats.source import FileSource
from tests.equipment import corpus

PREFIXES = ("ET_", "EM_", "PT_", "PF_", "SHT_", "SHF_", "SHN_", "STT_", "DT_")


def test_every_constant_is_that_of_pyelftools():
    tables = [table for name, table in vars(enums).items() if name.startswith("ENUM_")]
    tables += map(vars, (constants.P_FLAGS, constants.SH_FLAGS, constants.SHN_INDICES))
    theirs = {name: value for table in tables for name, value in table.items()}
    ours = {
        name: value for name, value in vars(elf).items() if name.startswith(PREFIXES) and type(value) is int
    }
    assert len(ours) > 50 and ours == {name: theirs[name] for name in ours}
    relative = ("R_X86_64_RELATIVE", "R_AARCH64_RELATIVE", "R_PPC64_RELATIVE")
    assert [machine.relative_relocation for machine in MACHINES.values()] == [theirs[it] for it in relative]


@pytest.fixture
def both():
    with corpus.file("gafime-rocm", "libgafime_rocm.so").open("rb") as stream:
        yield read_tables(FileSource("library", stream)), ELFFile(stream)


def test_the_records_are_those_of_pyelftools(both):
    ours, theirs = both
    assert [(ours.name(it), it.address, it.offset, it.size, it.link, it.info) for it in ours.sections] == [
        (it.name, *(it[f"sh_{field}"] for field in ("addr", "offset", "size", "link", "info")))
        for it in theirs.iter_sections()
    ]
    assert [(it.flags, it.offset, it.address, it.file_size, it.memory_size) for it in ours.segments] == [
        tuple(it[f"p_{field}"] for field in ("flags", "offset", "vaddr", "filesz", "memsz"))
        for it in theirs.iter_segments()
    ]
    assert [(name, it.value, it.size) for _, name, it in ours.named_symbols(elf.SHT_DYNSYM)] == [
        (it.name, it["st_value"], it["st_size"])
        for it in theirs.get_section_by_name(".dynsym").iter_symbols()
    ]
    assert list(relocation_rows(ours, ours.of_type(elf.SHT_RELA)[0])) == [
        tuple(it[f"r_{field}"] for field in ("offset", "info_type", "info_sym", "addend"))
        for it in next(theirs.iter_sections("SHT_RELA")).iter_relocations()
    ]
