"""Inputs and outputs, each kept once under the digest of its bytes."""

import hashlib
import os
import tempfile

from tests.equipment.cache import ROOT

FOLDER = ROOT / "guard" / "contents"


def digest(*values):
    return hashlib.sha256(repr(values).encode()).hexdigest()[:24]


def write_whole(path, content):
    """Another process may be reading or writing the same file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as stream:
        stream.write(content)
    os.replace(stream.name, path)


def keep(content):
    """The name in FOLDER of these bytes, or of those of this file."""
    content = content if isinstance(content, bytes) else content.read_bytes()
    name = hashlib.sha256(content).hexdigest()
    if not (FOLDER / name).exists():
        write_whole(FOLDER / name, content)
    return name


def made_once(make, *inputs):
    """The file with the bytes that `make` gives for these inputs."""
    note = FOLDER.with_name("made") / digest(*inputs)
    if not note.exists():
        write_whole(note, keep(make()).encode())
    return FOLDER / note.read_text()
