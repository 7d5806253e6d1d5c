"""Split libraries into a marked library and kpack archives, without fatpack's readers or writers."""

import io
import struct
import zipfile

import lief
import msgspec
from elftools.elf.elffile import ELFFile

from tests.equipment import packages, snippet, views
from tests.equipment.bundles import bundle, zstd

SEARCH = "../.kpack/demo_@GFXARCH@.kpack"
_WRAPPER = struct.Struct("<4sIQQ")
_SECTION = struct.Struct("<IIQQQQIIQQ")
_NOBITS, _MARKER_ROOM = 8, 1024


def archive(entries, *, compressed=True, **fields):
    """`entries` maps a key and a target to a code object. `fields` replace those of the table."""
    toc, stored = {}, [zstd.compress(it, 1) if compressed else it for it in entries.values()]
    for ordinal, ((key, target), image) in enumerate(entries.items()):
        toc.setdefault(key, {})[target] = {"type": "hsaco", "ordinal": ordinal, "original_size": len(image)}
    targets = list(dict.fromkeys(target for _, target in entries))
    table = {"format_version": 1, "group_name": "demo", "gfx_arch_family": targets[0], "gfx_arches": targets}
    if compressed:
        data = struct.pack("<I", len(stored)) + b"".join(struct.pack("<I", len(it)) + it for it in stored)
        own = {"compression_scheme": "zstd-per-kernel", "zstd_offset": 64, "zstd_size": len(data)}
    else:
        data, sizes = b"".join(stored), list(map(len, stored))
        blobs = [{"offset": 64 + sum(sizes[:at]), "size": size} for at, size in enumerate(sizes)]
        own = {"compression_scheme": "none", "blobs": blobs}
    header = struct.pack("<4sIQ", b"KPAK", 1, 64 + len(data)).ljust(64, b"\0")
    return header + data + msgspec.msgpack.encode(table | {"toc": toc} | own | fields)


def table_of(content):
    return msgspec.msgpack.decode(content[struct.unpack_from("<Q", content, 8)[0] :])


def with_table(content, table):
    return content[: struct.unpack_from("<Q", content, 8)[0]] + msgspec.msgpack.encode(table)


def names_in(path):
    return {(key, target) for key, rows in table_of(path.read_bytes())["toc"].items() for target in rows}


def marker(kernel_name, search=(SEARCH,)):
    return msgspec.msgpack.encode({"kpack_search_paths": list(search), "kernel_name": kernel_name})


def marked(library, text):
    """The library's bytes with the marker `text` at the start of its fat binaries, and zeros for the rest."""
    return (_marked_dll if library.startswith(b"MZ") else _marked_elf)(bytearray(library), text)


def _marked_elf(data, text):
    file = ELFFile(io.BytesIO(bytes(data)))
    fatbin, wrappers, names = map(file.get_section_by_name, (".hip_fatbin", ".hipFatBinSegment", ".shstrtab"))
    start, offset, size = fatbin["sh_addr"], fatbin["sh_offset"], fatbin["sh_size"]
    data[offset : offset + size] = text.ljust(size, b"\0")
    table = file.get_section_by_name(".rela.dyn")
    targets = {}
    for row, relocation in enumerate(table.iter_relocations()):
        if 0 <= (at := relocation["r_offset"] - wrappers["sh_addr"]) < wrappers["sh_size"]:
            targets[wrappers["sh_offset"] + at - 8] = relocation["r_addend"]
            struct.pack_into("<Q", data, table["sh_offset"] + 24 * row + 16, start)
    for at, target in targets.items():
        _WRAPPER.pack_into(data, at, b"HIPK", 1, start, sorted(set(targets.values())).index(target))

    rows = [list(_SECTION.unpack_from(data, file["e_shoff"] + 64 * n)) for n in range(file["e_shnum"])]
    old, room = rows[file.get_section_index(".hip_fatbin")], max(_MARKER_ROOM, len(text))
    rows.append([old[0], _NOBITS, old[2], start + room, offset + room, size - room, 0, 0, 1, 0])
    old[0], old[5] = names["sh_size"], len(text)
    strings = names.data() + b".rocm_kpack_ref\0"
    rows[file["e_shstrndx"]][4:6] = len(data), len(strings)
    data += strings + bytes(-(len(data) + len(strings)) % 8)
    struct.pack_into("<Q", data, 0x28, len(data))
    struct.pack_into("<H", data, 0x3C, len(rows))
    return bytes(data) + b"".join(_SECTION.pack(*row) for row in rows)


def _marked_dll(data, text):
    """It has one fat binary."""
    file = lief.PE.parse(bytes(data))
    fatbin, wrappers = map(file.get_section, (".hip_fat", ".hipFatB"))
    data[fatbin.offset : fatbin.offset + fatbin.size] = text.ljust(fatbin.size, b"\0")
    data[wrappers.offset : wrappers.offset + 4] = b"HIPK"
    return bytes(data).replace(b".hip_fat", b".kpackrf", 1)


def put(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root


def archives(libraries, group="demo", **options):
    """By their paths. `libraries` maps each kernel name to its fat binaries, each as `code` gives one."""
    entries = {}
    for name, fatbins in libraries.items():
        for number, images in enumerate(fatbins):
            for target, image in images.items():
                entries.setdefault(target, {})[f"{name}#{number}", target] = image
    return {f".kpack/{group}_{target}.kpack": archive(own, **options) for target, own in entries.items()}


def code(*targets, body="v_mov_b32 v1, v0", **options):
    """One fat binary's code objects."""
    return {it: snippet.build(it, body, version=6 if "generic" in it else 5, **options) for it in targets}


def small_library(folder, name, *options, search=(SEARCH,)):
    """The bytes of a marked library that prints what it is told about the GPU."""
    folder.mkdir(parents=True, exist_ok=True)
    built = views.build(folder / "unsplit.so", "-shared", *options, bundle=bundle(code("gfx1030")))
    content = marked(built.read_bytes(), marker(name, search))
    built.unlink()
    return content


def install(root, libraries, *options, **archive_options):
    """`libraries` maps paths such as lib/liba.so to the code objects of one fat binary."""
    files = {name: small_library(root, name, *options) for name in libraries}
    return put(root, files | archives({name: [it] for name, it in libraries.items()}, **archive_options))


def wheel(folder, project, files, *headers, version="1.0"):
    """With `files` under _demo."""
    info = f"{project.replace('-', '_')}-{version}.dist-info"
    members = {f"_demo/{name}": content for name, content in files.items()}
    members[f"{info}/METADATA"] = "\n".join(
        ["Metadata-Version: 2.4", f"Name: {project}", f"Version: {version}", *headers, ""]
    ).encode()
    members[f"{info}/WHEEL"] = b"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-linux_x86_64\n"
    rows = (packages.record_row(*it) for it in members.items())
    members[f"{info}/RECORD"] = "".join([*rows, f"{info}/RECORD,,\n"]).encode()
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{info.removesuffix('.dist-info')}-py3-none-linux_x86_64.whl"
    with zipfile.ZipFile(path, "w") as opened:
        for name, content in members.items():
            opened.writestr(packages.zip_info(name), content)
    return path
