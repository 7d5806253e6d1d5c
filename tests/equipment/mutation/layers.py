"""Damage at any depth of a file. Each layer spoils its own structure, or a part that it then packs again.

So sizes, checksums and compression around the damage are right. Nothing here uses fatpack's readers.
"""

import base64
import bz2
import gzip
import hashlib
import io
import json
import lzma
import re
import struct
import tarfile
import tomllib
import warnings
import zipfile
import zlib
from contextlib import suppress
from functools import cache, partial

import lz4.block
import msgspec
from elftools.elf.elffile import ELFFile

from tests.equipment import bundles, damage, kpack, packages
from tests.equipment.bundles import zstd

_BUNDLE = b"__CLANG_OFFLOAD_BUNDLE__"
_STREAMS = {
    b"\x1f\x8b": ("gzip", gzip.decompress, lambda data: gzip.compress(data, 1, mtime=0)),
    b"\xfd7zXZ": ("xz", lzma.decompress, lambda data: lzma.compress(data, preset=0)),
    b"\x28\xb5\x2f\xfd": ("zstd", zstd.decompress, zstd.compress),
    b"BZh": ("bzip2", bz2.decompress, lambda data: bz2.compress(data, 1)),
    b"\x78\x9c": ("zlib", zlib.decompress, zlib.compress),
}
_ELF_KINDS = {"EM_AMDGPU": "code object", "EM_CUDA": "cubin"}
_HOLDERS = (
    ".hip_fat",
    ".nv_fatb",
    ".llvm.offloading",
    ".fatpack.manifest",
    ".rocm_kpack_ref",
    _BUNDLE.decode(),
)
_OFFLOAD_DESCRIPTION_SIZE = 40
_ATTRIBUTE_BLOCK = b"\x51\x18\0\0"  # Its size in words follows.


class MisfitError(Exception):
    """The damaged part does not fit its place."""


class Mutation:
    def __init__(self, random):
        self.random = random
        self.format = None  # The innermost one that was reached.

    def of_file(self, data, name):
        if self.random.random() < 0.04:
            self.format = self._layer(data, name)[0]
            return damage.spoil_length(self.random, data)
        return self.of(data, name)

    def of(self, data, name=""):
        self.format, layer = self._layer(data, name)
        return layer(data)

    def _layer(self, data, name):
        if data.startswith(b"\x7fELF"):
            return _elf(data)[0], self._elf
        for magic, (kind, expand, pack) in _STREAMS.items():
            if data.startswith(magic):
                return kind, partial(self._stream, expand, pack, name)
        by_magic = {
            _BUNDLE: ("bundle", self._bundle),
            b"CCOB": ("compressed bundle", self._compressed_bundle),
            b"\x50\xed\x55\xba": ("CUDA fatbin", self._cuda),
            b"\x10\xff\x10\xad": ("offload binary", self._offload),
            b"KPAK": ("kpack archive", self._kpack),
            b"\x82\xb2kpack_search_paths": ("kpack marker", self._msgpack),
            b"MZ": ("PE", self._pe),
            b"!<arch>\ndebian": ("deb", self._ar),
            b"!<arch>\n": ("ar", self._ar),
            b"\xed\xab\xee\xdb": ("RPM", self._rpm),
            b"PK": ("zip", self._zip),
            b"./": ("tar", self._tar),
            b"BC\xc0\xde": ("bitcode", self._bitcode),
            b"\x03\x02\x23\x07": ("SPIR-V", lambda it: self._any(it, 20)),
        }
        if found := next((layer for magic, layer in by_magic.items() if data.startswith(magic)), None):
            return found
        by_name = {
            ".dat": ("Tensile table", self._msgpack),
            "-journal": ("journal", self._json),
            ".fatpack.json": ("folder manifest", self._json),
            "/fatpack.json": ("wheel manifest", self._json),
            "info/paths.json": ("conda's list of files", self._json),
            ".toml": ("settings", self._toml),
            "RECORD": ("RECORD", self._text),
        }
        if found := next((layer for part, layer in by_name.items() if part in name), None):
            return found
        if data.startswith(b'{"'):
            return "manifest", self._json
        return "PTX" if b".target" in data else "package metadata", self._text

    def _goes_in(self, chance):
        return self.random.random() < chance

    def _fields(self, data, *spans):
        return damage.spoil_fields(self.random, data, spans)

    def _any(self, data, size=None):
        return self._fields(data, range(min(len(data), 32)), range(min(size or len(data), len(data))))

    def _bitcode(self, data):
        start = data.index(_ATTRIBUTE_BLOCK)
        (words,) = struct.unpack_from("<I", data, start + 4)
        return self._fields(data, range(48), range(start, start + 8 + 4 * words))

    def _stream(self, expand, pack, name, data):
        return pack(self.of(expand(data), name)) if self._goes_in(0.85) else self._any(data)

    def _text(self, data):
        return damage.spoil_text(self.random, data)

    def _toml(self, data):
        if not self._goes_in(0.6):
            return self._text(data)
        table = tomllib.loads(data.decode())["tool"]["fatpack"]
        key = self.random.choice(list(table))
        table[key] = damage.spoil_value(self.random, table[key])
        return "\n".join(["[tool.fatpack]", *(f"{it} = {json.dumps(table[it])}" for it in table)]).encode()

    def _within(self, data, span, spoil=None):
        new = (spoil or self.of)(data[span.start : span.stop])
        if new[len(span) :].strip(b"\0"):
            raise MisfitError
        return data[: span.start] + new[: len(span)].ljust(len(span), b"\0") + data[span.stop :]

    def _msgpack(self, data):
        if not self._goes_in(0.8):
            return self._any(data)
        return msgspec.msgpack.encode(damage.spoil_value(self.random, msgspec.msgpack.decode(data)))

    def _json(self, data):
        """As long as it was, if that can be had by dropping what no command depends on."""
        if not self._goes_in(0.9):
            return self._text(data)
        value, end = json.JSONDecoder().raw_decode(data.decode())
        packed = [
            (value.get("undo"), "recipe", "undo recipe"),
            (value.get("host_view"), "patches", "view patches"),
        ]
        for change in value.get("changes", ()):
            change |= {"checks": [], "toolchain": {}}
        if (packed := [it for it in packed if it[0]]) and self._goes_in(0.25 * len(packed)):
            holder, key, self.format = self.random.choice(packed)
            plain = self._msgpack(zlib.decompress(base64.b64decode(holder[key])))
            holder[key] = base64.b64encode(zlib.compress(plain)).decode()
        else:
            value = damage.spoil_value(self.random, value)
        return json.dumps(value, separators=(",", ":")).encode().ljust(end) + data[end:]

    def _elf(self, data):
        _, tables, parts = _elf(data)
        if not parts or not self._goes_in(0.35 if parts[0][0] == ".note" else 0.55):
            return self._fields(data, *tables)
        name, span = self.random.choices(parts, [1 + 2 * (name != ".fatpack.text") for name, _ in parts])[0]
        if name == ".fatpack.text":
            self.format = "view table"
            return self._fields(data, span[:256], span)
        return self._within(data, span, self._note if name == ".note" else None)

    def _kpack(self, data):
        table = kpack.table_of(data)
        if (span := table.get("fatpack_manifest")) and self._goes_in(0.4):
            return self._within(data, range(span["offset"], span["offset"] + span["size"]))
        if self._goes_in(0.5):
            return kpack.with_table(data, damage.spoil_value(self.random, table))
        if table["compression_scheme"] == "none" and self._goes_in(0.6):
            blob = self.random.choice(table["blobs"])
            return self._within(data, range(blob["offset"], blob["offset"] + blob["size"]))
        return self._fields(data, range(16), range(64, 96), range(len(data)))

    def _note(self, data):
        self.format = "note"
        (size,) = struct.unpack_from("<I", data, 4)
        metadata = msgspec.msgpack.decode(data[20 : 20 + size])
        for kernel in metadata["amdhsa.kernels"]:  # To make room.
            del kernel[".kernarg_segment_align"]
        new = self._msgpack(msgspec.msgpack.encode(metadata))
        return data[:4] + struct.pack("<I", len(new)) + data[8:20] + new

    def _pe(self, data):
        (start,) = struct.unpack_from("<I", data, 0x3C)
        count, optional_size = struct.unpack_from("<H12xH", data, start + 6)
        table = range(start + 24 + optional_size, start + 24 + optional_size + 40 * count)
        rows = struct.iter_unpack("<8sI8xI16x", data[table.start : table.stop])
        sections = [(name.decode(), range(at, at + size)) for name, size, at in rows if at]
        if self._goes_in(0.2):
            return self._within(data, self.random.choice([it for name, it in sections if name in _HOLDERS]))
        others = [span for name, span in sections if name not in _HOLDERS]
        return self._fields(data, range(0x3C, 0x40), *[range(start, table.start), table] * 4, *others)

    def _bundle(self, data):
        rows, at = [], 32
        for _ in range(data[24]):
            offset, size, id_size = struct.unpack_from("<QQQ", data, at)
            rows.append(
                (range(at, at + 24), range(at + 24, at := at + 24 + id_size), range(offset, offset + size))
            )
        end = max(content.stop for *_, content in rows)
        following = data[end:].lstrip(b"\0")
        if following and self._goes_in(0.6):
            return data[: -len(following)] + self.of(following)
        if not self._goes_in(0.7):
            return self._fields(data, range(24, 32), *(span for row in rows for span in row[:2]))
        row, _, content = self.random.choice([it for it in rows if it[2]])
        new = self.of(data[content.start : content.stop])
        data = data[: row.start + 8] + struct.pack("<Q", len(new)) + data[row.start + 16 :]
        if content.stop == len(data):
            return data[: content.start] + new
        room = range(content.start, len(data) - len(data[content.stop :].lstrip(b"\0")))
        return self._within(data, room, lambda _: new)

    def _compressed_bundle(self, data):
        version, codec = struct.unpack_from("<HH", data, 4)
        start = {1: 20, 2: 24, 3: 32}[version]
        decoder = zstd.ZstdDecompressor() if codec else zlib.decompressobj()
        plain = decoder.decompress(data[start:])
        if not self._goes_in(0.6):
            return self._fields(data, range(4, start), range(len(data) - len(decoder.unused_data)))
        new = bundles.compress(self.of(plain), version, "zstd" if codec else "zlib")
        return new + decoder.unused_data

    def _cuda(self, data):
        entries, at, end = [], 16, 16 + struct.unpack_from("<Q", data, 8)[0]
        while at < end:
            size, stored = struct.unpack_from("<IQ", data, at + 4)
            entries.append((range(at, at + size), range(at + size, at := at + size + stored)))
        if data[end:].strip(b"\0") and self._goes_in(0.5):
            return data[:end] + self.of(data[end:].lstrip(b"\0"))
        header, payload = self.random.choice(entries)
        head, content = bytearray(data[header.start : header.stop]), data[payload.start : payload.stop]
        kind, packed_size, flags, plain_size = struct.unpack_from("<H14xI20xQ8xQ", head)
        if kind == 0x100 or not self._goes_in(0.6):
            return self._fields(data, range(16), header, header, payload)
        if flags & 0x8000:
            new = zstd.compress(plain := self.of(zstd.decompress(content[:packed_size])))
        elif flags & 0x2000:
            plain = self.of(lz4.block.decompress(content[:packed_size], plain_size))
            new = lz4.block.compress(plain, store_size=False)
        else:
            new, plain = self.of(content), b""
        padded = new + bytes(-len(new) % 8)
        struct.pack_into("<QI", head, 8, len(padded), len(new) * bool(plain))
        struct.pack_into("<Q", head, 56, len(plain))
        size = struct.pack("<Q", end - 16 + len(padded) - len(payload))
        return data[:8] + size + data[16 : header.start] + head + padded + data[payload.stop :]

    def _offload(self, data):
        (description,) = struct.unpack_from("<Q", data, 16)
        start, size = struct.unpack_from("<QQ", data, description + _OFFLOAD_DESCRIPTION_SIZE - 16)
        if self._goes_in(0.2):
            return self._within(data, range(start, start + size))
        return self._fields(data, range(description + _OFFLOAD_DESCRIPTION_SIZE), range(start))

    def _ar(self, data):
        members, at = [], 8
        while at < len(data):
            size = int(data[at + 48 : at + 58])
            members.append((at, data[at : at + 16].decode().strip(), data[at + 60 : at + 60 + size]))
            at += 60 + size + size % 2
        at, name, content = self.random.choices(members, [len(it[2]) + 100 for it in members])[0]
        if not self._goes_in(0.7) or name in ("/", "//"):
            if self._goes_in(0.5):
                return self._fields(data, range(at, at + 60), range(at + 60, at + 60 + min(len(content), 64)))
            start, size = self.random.choice([(at, 16), (at + 48, 10)])
            word = damage.spoil_word(self.random, self.random.choice([name, "/0", "#1/8", "99"]))
            return data[:start] + word.encode().ljust(size)[:size] + data[start + size :]
        new, rest = self.of(content), data[at + 60 + len(content) + len(content) % 2 :]
        return data[: at + 48] + b"%-10d`\n" % len(new) + new + b"\n" * (len(new) % 2) + rest

    def _tar(self, data):
        with tarfile.open(fileobj=io.BytesIO(data)) as archive:
            members = [(it, data[it.offset_data : it.offset_data + it.size]) for it in archive]
        info, content = members[index := self.random.randrange(len(members))]
        if content and self._goes_in(0.4):
            members[index] = info, self.of(content, info.name)
        elif self._goes_in(0.3):
            field = self.random.choice(["name", "linkname"])
            setattr(info, field, damage.spoil_word(self.random, getattr(info, field)))
        else:
            at = self.random.choice([info.offset, info.offset_data - 512])
            header = bytearray(self._fields(data[at : at + 512], range(16), range(100, 160), range(157, 350)))
            header[156] = self.random.choice(bytes([header[156]]) * 9 + b"0125LKSxg")
            header[148:156] = b" " * 8
            header[148:156] = b"%06o\0 " % sum(header)
            return data[:at] + header + data[at + 512 :]
        return packages.tar(members)

    def _rpm(self, data):
        first = 96
        header, payload = data.index(data[first : first + 4], first + 4), data.index(b"070701")
        entries = [range(it.start(), it.start() + 128) for it in re.finditer(b"070701", data)]
        tags = range(header, header + 16 + 16 * int.from_bytes(data[header + 8 : header + 12]))
        new = self._fields(data, range(first, first + 128), tags, tags, range(tags.stop, payload), *entries)
        old_digest, digest = (hashlib.sha256(it[header:payload]).hexdigest().encode() for it in (data, new))
        return new.replace(old_digest, digest)

    def _zip(self, data):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members, directory = [(it, archive.read(it)) for it in archive.infolist()], archive.start_dir
        info, content = members[index := self.random.randrange(len(members))]
        if content and self._goes_in(0.6):
            members[index] = info, self.of(content, info.filename)
        elif self._goes_in(0.3):
            info.filename = damage.spoil_word(self.random, info.filename) or "/"
            info.external_attr = self.random.choice([info.external_attr, 0o120777 << 16, 0o40755 << 16])
        else:
            local = range(info.header_offset, info.header_offset + 80)
            return self._fields(data, local, range(directory, len(data)), range(len(data) - 22, len(data)))
        with (
            zipfile.ZipFile(stream := io.BytesIO(), "w") as archive,
            warnings.catch_warnings(action="ignore"),
        ):
            for member in members:
                archive.writestr(*member)
        return stream.getvalue()


@cache
def _elf(data):
    """Its kind, the spans of its own structure, and its sections that are of another format."""
    file = ELFFile(io.BytesIO(data))
    kind = _ELF_KINDS.get(file["e_machine"]) or (
        "ELF object" if file["e_type"] == "ET_REL" else "ELF library"
    )
    segments = range(file["e_phoff"], file["e_phoff"] + file["e_phnum"] * file["e_phentsize"])
    sections = range(file["e_shoff"], file["e_shoff"] + file["e_shnum"] * file["e_shentsize"])
    tables, parts = [range(64)] * 2 + [segments] * 3 + [sections] * 8, []
    for section in file.iter_sections():
        span = range(section["sh_offset"], section["sh_offset"] + section["sh_size"])
        is_holder = section.name.startswith(_HOLDERS) and len(span) > 1
        if is_holder or section.name in (".note", ".fatpack.text"):
            parts.append((section.name, span))
        is_machine_code = kind == "code object" and section.name == ".text"  # It is LLVM that parses it.
        if not is_holder and not is_machine_code and section["sh_type"] != "SHT_NOBITS":
            tables.append(span)
    return kind, tables, parts


def mutate(random, data, name):
    """Other bytes than `data`, and the innermost format that was damaged."""
    while True:
        with suppress(MisfitError):
            mutation = Mutation(random)
            if (new := bytes(mutation.of_file(data, name))) != data:
                return new, mutation.format
