"""Damage, excess, and names that lead elsewhere."""

import struct

import msgspec
import pytest

import fatpack
from fatpack.core.errors import InputError, RefusedError
from tests.equipment import kpack, packages
from tests.equipment.command import problems, report

DONOR = ".kpack/demo_gfx1030.kpack"


def with_fields(**fields):
    return lambda content: kpack.with_table(content, kpack.table_of(content) | fields)


def with_row(**fields):
    def change(content):
        table = kpack.table_of(content)
        table["toc"]["lib/liba.so#0"]["gfx1030"] |= fields
        return kpack.with_table(content, table)

    return change


DAMAGE = {
    "does not start as one does": lambda it: b"XPAK" + it[4:],
    "the kpack header": lambda it: it[:10],
    "is said to be at": lambda it: it[:200],
    "table is damaged": lambda it: it[:-3],
    "Expected `object`": with_fields(toc=[]),
    "has a zero byte": with_fields(toc={"lib/\0.so#0": {}}),
    "there are only 2": with_row(ordinal=2),
    "runs past the end": with_fields(zstd_size=1 << 40),
    "past the end of the data": lambda it: it[:68] + struct.pack("<I", 1 << 30) + it[72:],
    "at offset 0x48: the zstd data": lambda it: it[:72] + bytes(8) + it[80:],
    "beyond the limit": with_row(original_size=1 << 40),
}


@pytest.mark.parametrize("words", DAMAGE)
def test_a_damaged_archive_is_named_with_the_place(tree, words):
    (tree / DONOR).write_bytes(DAMAGE[words]((tree / DONOR).read_bytes()))
    for path in (tree, tree / DONOR):
        with pytest.raises(InputError, match=r"demo_gfx1030\.kpack: at offset 0x") as caught:
            fatpack.inspect(path)
        assert words in caught.value.message


@pytest.mark.parametrize(
    "text", [b"\xc1", kpack.marker("a")[:-1], kpack.marker("a", []), msgspec.msgpack.encode([1])]
)
def test_a_damaged_marker_is_named_with_the_place(tree, text):
    library, old = tree / "lib/liba.so", kpack.marker("lib/liba.so")
    at = library.read_bytes().index(old)
    library.write_bytes(library.read_bytes().replace(old, text.ljust(len(old), b"\0")))
    with pytest.raises(InputError, match=f"liba.so: at offset {at:#x}: the kpack marker is damaged"):
        fatpack.inspect(tree)


def test_a_member_that_cannot_be_handled_stops_only_a_change(tree):
    (tree / DONOR).write_bytes((tree / DONOR).read_bytes().replace(b"KPAK\1", b"KPAK\2", 1))
    for answer in (
        fatpack.inspect(tree),
        fatpack.verify(tree),
        fatpack.extract(tree, tree / "x", dry_run=True),
    ):
        assert len(answer.files) == 2 and "has version 2" in answer.problems[0].message
    assert fatpack.check(tree, "gfx906").status == "failed"
    assert "has version 2" in problems(report("add-target", tree, "gfx900", exit_code=4))["unsupported"]


@pytest.mark.parametrize(
    "search",
    ["../../.kpack/demo_@GFXARCH@.kpack", "{}/.kpack/demo_@GFXARCH@.kpack", "../out/demo_@GFXARCH@.kpack"],
)
def test_no_search_path_leads_out_of_the_input(tmp_path, search):
    kpack.put(tmp_path, kpack.archives({"a": [kpack.code("gfx1030")]}))
    library = kpack.small_library(tmp_path, "a", search=[search.format(tmp_path)])
    tree = kpack.put(tmp_path / "tree", {"lib/liba.so": library})
    (tree / "out").symlink_to(tmp_path / ".kpack")
    wheel = kpack.wheel(tmp_path, "demo", {"liba.so": library})
    before = packages.snapshot(tmp_path)
    for path in (tree, wheel):
        assert packages.targets(path) == []
        with pytest.raises(RefusedError, match="its kernels are in kpack archives"):
            fatpack.add_target(path, "gfx1031")
    assert packages.snapshot(tmp_path) == before


def test_names_in_an_archive_steer_no_path(tmp_path):
    archives = kpack.archives({"../../evil": [kpack.code("gfx1030")]}, group_name="../../evil")
    tree = kpack.put(tmp_path / "a/b/tree", archives)
    fatpack.add_target(tree, "gfx1031")
    fatpack.extract(tree, tree / "images")
    assert all(it.is_relative_to(tree) for it in tmp_path.rglob("*") if it.is_file())
    assert len(list((tree / "images").iterdir())) == 2


def test_nothing_in_the_new_archives_place_is_replaced(tree, tmp_path):
    (tree / ".kpack/demo_gfx1031.kpack").symlink_to(tmp_path / "elsewhere")
    assert {it.state for it in fatpack.check(tree, "gfx1031").files} == {"blocked"}
    with pytest.raises(RefusedError, match="is in the way"):
        fatpack.add_target(tree, "gfx1031")


def test_libraries_cannot_multiply_one_entry(tree):
    (tree / DONOR).write_bytes(with_row(original_size=200 << 20)((tree / DONOR).read_bytes()))
    for number in range(3):
        (tree / f"lib/copy{number}.so").write_bytes((tree / "lib/liba.so").read_bytes())
    with pytest.raises(InputError, match="beyond the limit"):
        fatpack.inspect(tree)
