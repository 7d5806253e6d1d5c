"""Says in words how two outcomes differ."""

import difflib
import itertools
import re
import subprocess
import tempfile
from pathlib import Path

import fatpack
from tests.equipment import judges
from tests.guard import store

_BYTES = "sha256 of the bytes"
ABSENT = "(absent)"
_AMDGPU = (224).to_bytes(2, "little")  # An ELF header's machine.
_MOST_LINES, _MOST_NAMES, _WIDTH = 16, 30, 300


def differences(before, after, ignored=(), path=()):
    """The path and both values of each leaf that differs. Fields named in `ignored` are skipped."""
    if isinstance(before, list) and isinstance(after, list):
        if len(before) != len(after):  # Show what came and went, since all that follows has moved.
            gone, come = [it for it in before if it not in after], [it for it in after if it not in before]
            yield (path, gone, come) if gone or come else (path, before, after)
            return
        before, after = dict(enumerate(before)), dict(enumerate(after))
    if isinstance(before, dict) and isinstance(after, dict) and _BYTES not in before:
        for key in before | after:
            if key not in ignored:
                yield from differences(before.get(key, ABSENT), after.get(key, ABSENT), ignored, (*path, key))
    elif before != after or type(before) is not type(after):
        yield path, before, after


def describe(path, before, after):
    """Lines of text."""
    where = " > ".join(map(str, path))
    if all(isinstance(each, dict) and _BYTES in each for each in (before, after)):
        files = store.FOLDER / before[_BYTES], store.FOLDER / after[_BYTES]
        return [f"{where}: compare {files[0]} {files[1]}", *(f"  {line}" for line in _of_files(*files))]
    if all(isinstance(each, str) for each in (before, after)) and "\n" in before + after:
        return [f"{where}:", *(f"  {line}" for line in _of_lines(before.splitlines(), after.splitlines()))]
    return [f"{where}:", f"  - {before!r:.{_WIDTH}}", f"  + {after!r:.{_WIDTH}}"]


def _of_lines(before, after):
    """Only the neighbourhood of the first difference is matched: a function may be very long."""
    same = sum(
        1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(before, after, strict=False))
    )
    near = slice(max(0, same - 3), same + 200)
    lines = difflib.unified_diff(before[near], after[near], lineterm="")
    return [line[:_WIDTH] for line in itertools.islice(lines, 3, 3 + _MOST_LINES)]


def _of_files(before, after):
    old, new = before.read_bytes(), after.read_bytes()
    is_code = all(each.startswith(b"\x7fELF") and each[18:20] == _AMDGPU for each in (old, new))
    found = _of_code(before, after) if is_code else _of_containers(before, after)
    offset = next(
        (at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new))
    )
    return found or [f"{len(old)} and {len(new)} bytes, which first differ at {offset:#x}"]


def _of_containers(before, after):
    """The first image that differs."""
    with tempfile.TemporaryDirectory() as name:
        folders = Path(name, "before"), Path(name, "after")
        try:
            for path, folder in zip((before, after), folders, strict=True):
                fatpack.extract(path, output=folder)
        except fatpack.FatpackError:
            return []
        old, new = ({it.name.partition(".")[2]: it for it in sorted(each.rglob("*.*"))} for each in folders)
        for image in (each for each in old if each in new and old[each].is_file()):
            if old[image].read_bytes() != new[image].read_bytes():
                return [f"in the image {image}", *_of_files(old[image], new[image])]
    return []


def _of_code(before, after):
    old, new = _functions(before), _functions(after)
    names = [name for name in old | new if old.get(name) != new.get(name)]
    if not names:
        notes = (_llvm("llvm-readelf-22", "--notes", each).splitlines() for each in (before, after))
        return _of_lines(*notes)
    listed = " ".join(name[:60] for name in names[:_MOST_NAMES])
    return [
        f"{len(names)} of {len(new)} symbols: {listed}",
        *_of_lines(old.get(names[0], []), new.get(names[0], [])),
    ]


def _functions(path):
    """The instructions of each function, and then the settings of each descriptor."""
    text = _llvm("llvm-objdump-22", "-d", path) + _llvm("llvm-objdump-22", "-D", "-j.rodata", path)
    parts = re.split(r"^[0-9a-f]+ <(.*)>:$", text, flags=re.MULTILINE)[1:]
    return {
        name: re.findall(r"^\t(.*?)(?: *//.*)?$", body, re.MULTILINE)
        for name, body in zip(parts[::2], parts[1::2], strict=True)
    }


def _llvm(tool, *arguments):
    """What it can make of the file, which may be broken."""
    return subprocess.run([judges.tool(tool), *arguments], capture_output=True, text=True).stdout
