"""Small libraries and programs that register stand-in bundles, and the means to rewrite and run them."""

import os
import re
import shutil
import subprocess
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from fatpack.formats.host.layout import plan_rewrite
from fatpack.formats.host.reader import read_host
from fatpack.formats.source import Extent, FileSource, align_up
from tests.equipment import corpus, judges

SOURCES = Path(__file__).parent
PAGE = 4096
LLD = "-B/usr/lib/llvm-22/bin -fuse-ld=lld"
LONG_PATH = "/nowhere" * 40
TOOLS = {
    "strip": ["strip"],
    "objcopy": ["objcopy"],
    "eu-strip": ["eu-strip"],
    "llvm-strip": ["llvm-strip-22"],
    "patchelf": ["patchelf", "--set-rpath", LONG_PATH],
}


@dataclass(frozen=True)
class Binary:
    path: Path
    is_program: bool


class Workshop:
    """Builds fixtures in `directory`, each once. They are shared: copy one before changing it."""

    def __init__(self, directory):
        self.directory = directory
        self._built = {}
        self._opener = directory / "opener"
        judges.run("gcc", "-shared", "-fPIC", SOURCES / "runtime.c", "-o", directory / "libruntime.so")
        judges.run("gcc", SOURCES / "opener.c", "-o", self._opener)

    def build(self, *options, compiler="gcc", source=SOURCES / "registrant.c"):
        key = (compiler, source, options)
        if key not in self._built:
            path = self.directory / f"fixture{len(self._built)}"
            is_program = "-shared" not in options
            runtime = [f"-L{self.directory}", "-lruntime"]
            if any(option.startswith("-static") for option in options):
                runtime = [SOURCES / "runtime.c"]
            elif "-c" in options or "-nostdlib" in options:
                runtime = []
            kind = "-DPROGRAM" if is_program else "-fPIC"
            judges.run(compiler, "-O1", kind, *options, source, *runtime, "-o", path)
            self._built[key] = Binary(path, is_program)
        return self._built[key]

    def bare(self, processor, *options):
        """bare.c as a library for `processor`."""
        options = (f"--target={processor}-linux-gnu", "-shared", "-nostdlib", "-fuse-ld=lld", *options)
        return self.build(*options, compiler="clang-22", source=SOURCES / "bare.c")

    def stand_ins(self, library):
        """A directory whose libamdhip64.so.5 prints its bundles and defines all that `library` imports."""
        directory = self.directory / f"{library.name}-stand-ins"
        if not directory.exists():
            directory.mkdir()
            imports = re.findall(r"\b(_*hip\w+)@(hip_[\d.]+)", judges.run("nm", "-Du", library))
            versions = {version: [name for name, own in imports if own == version] for _, version in imports}
            script = "".join(f"{version} {{ {'; '.join(names)}; }};" for version, names in versions.items())
            (directory / "versions").write_text(script)
            (directory / "rest.c").write_text(
                "".join(f"__attribute__((weak)) void {name}() {{}}" for name, _ in imports)
            )
            inputs = [
                SOURCES / "runtime.c",
                directory / "rest.c",
                f"-Wl,--version-script={directory}/versions",
            ]
            judges.run("gcc", "-shared", "-fPIC", *inputs, "-o", directory / "libamdhip64.so.5")
        return directory

    def output(self, binary, libraries=None):
        command = [binary.path] if binary.is_program else [self._opener, binary.path]
        environment = os.environ | {"LD_LIBRARY_PATH": str(libraries or self.directory)}
        result = subprocess.run(command, capture_output=True, text=True, env=environment)
        assert result.returncode == 0, f"{binary.path} exited with {result.returncode}: {result.stderr}"
        return result.stdout


def printed(first, second):
    """What registrant.c prints when its bundles start with these words."""
    return f"{first} +0\n{second} +0\n{second} +0\ndata and constants 0 7 1\n"


def assembly(text):
    """The option that adds `text` to registrant.c."""
    return f'-DEXTRA_ASSEMBLY="{text}\\n"'


def copied(binary, path):
    return Binary(Path(shutil.copy(binary.path, path)), binary.is_program)


@contextmanager
def opened(path):
    with open(path, "rb") as stream:
        yield read_host(FileSource(path.name, stream))


def write_layout(layout, content, path):
    """Write a sparse file. `content` maps offsets in the new section to bytes."""
    placed = [(piece.offset, piece.content) for piece in layout.pieces]
    placed += ((layout.fatbin_offset + offset, data) for offset, data in content.items())
    with open(path, "wb") as stream:
        stream.truncate(layout.size)
        for offset, data in placed:
            assert offset + len(data) <= layout.size
            stream.seek(offset)
            stream.writelines(data.chunks() if isinstance(data, Extent) else [data])
    path.chmod(0o755)


def rewritten(binary, path, word="new", bundle_size=70001):
    """`binary` with bundles of that size, which start with "new0", "new1" and so on."""
    with opened(binary.path) as host:
        moved = {old: n * align_up(bundle_size, PAGE) for n, old in enumerate(host.hip.bundle_offsets)}
        content = {offset: f"{word}{n}\0".encode() for n, offset in enumerate(moved.values())}
        size = max(content) + bundle_size
        write_layout(plan_rewrite(host, size, moved), content | {size - 1: b"\xff"}, path)
    return Binary(path, binary.is_program)


def after_steps(binary, steps, path):
    """A copy of `binary` after each of `steps`: "rewrite" or one of TOOLS."""
    current = copied(binary, path)
    for step in steps:
        if step == "rewrite":
            rewritten(current, path.with_suffix(".new")).path.replace(path)
        else:
            judges.run(*TOOLS[step], path)
    return current


def new_complaints(path, control, steps=()):
    """What eu-elflint says of `path` and not of `control`."""
    found = _complaints(path) - _complaints(control)
    if "patchelf" in steps and steps[-1] in ("strip", "objcopy"):
        # These renumber the sections that patchelf reordered, but not the indices in .dynsym.
        return [line for line in found if "'.dynsym': symbol" not in line]
    return list(found)


def _complaints(path):
    result = subprocess.run(
        [judges.tool("eu-elflint"), "--gnu-ld", "-q", path], capture_output=True, text=True
    )
    number = re.compile(r"\[ *\d+\]|\b(0x)?[0-9a-f]*\d[0-9a-f]*\b")
    return Counter(number.sub("N", line) for line in result.stdout.splitlines())


def hip_libraries(tier):
    """Every ELF file of a corpus tier in which readelf sees a .hip_fatbin."""
    files = (path for name in corpus.names(tier) for path in sorted(corpus.tree(name).rglob("*.so*")))
    return [
        path
        for path in files
        if path.is_file() and not path.is_symlink() and _is_elf(path)
        if ".hip_fatbin" in judges.run("readelf", "-SW", path)
    ]


def _is_elf(path):
    with path.open("rb") as stream:
        return stream.read(4) == b"\x7fELF"
