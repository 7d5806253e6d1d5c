"""Small wheels and Debian packages, made with the standard library, and the tools that judge them."""

import base64
import bz2
import gzip
import hashlib
import io
import lzma
import sys
import tarfile
import warnings
import zipfile
from pathlib import Path

from installer.sources import WheelFile

import fatpack
from tests.equipment import judges
from tests.equipment.bundles import zstd

WHEEL_NAME, DIST_INFO = "demo-1.0-py3-none-linux_x86_64.whl", "demo-1.0.dist-info"
METADATA = b"Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n\nVersion: 9\n"
COMPRESSORS = {
    "": bytes,
    ".gz": gzip.compress,
    ".xz": lzma.compress,
    ".zst": zstd.compress,
    ".bz2": bz2.compress,
    ".lzma": lambda data: lzma.compress(data, lzma.FORMAT_ALONE),
}
CONTROL = (
    b"Package: demo\nVersion: 1.0\nArchitecture: all\nMaintainer: nobody <nobody@example.invalid>\n"
    b"Installed-Size: 100\nDescription: a test\n"
)


def zip_info(name, mode=0o100644, method=zipfile.ZIP_DEFLATED):
    info = zipfile.ZipInfo(name, (2020, 5, 6, 7, 8, 10))
    info.external_attr, info.compress_type = mode << 16, method
    return info


def record_row(name, content):
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return (
        f'"{name}",sha256={digest},{len(content)}\n'
        if "," in name
        else f"{name},sha256={digest},{len(content)}\n"
    )


def wheel(directory, members, name=WHEEL_NAME, recorded=None, after=(), metadata=METADATA):
    """`members` are (name or ZipInfo, content). `recorded` overrides what RECORD says of some."""
    described = [
        (f"{DIST_INFO}/METADATA", metadata),
        (f"{DIST_INFO}/WHEEL", b"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-linux_x86_64\n"),
    ]
    entries = [(zip_info(it) if isinstance(it, str) else it, data) for it, data in [*members, *described]]
    listed = {info.filename: data for info, data in entries if not info.is_dir()} | (recorded or {})
    record = "".join(record_row(*row) for row in listed.items()) + f"{DIST_INFO}/RECORD,,\n"
    directory.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(directory / name, "w") as archive, warnings.catch_warnings(action="ignore"):
        for info, data in [*entries, (zip_info(f"{DIST_INFO}/RECORD"), record.encode()), *after]:
            archive.writestr(info, data)
    return directory / name


def tar_info(name, **fields):
    info = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(info, field, value)
    return info


def tar(members):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for member, data in members:
            info = tar_info(member) if isinstance(member, str) else member
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return stream.getvalue()


def deb(path, members, suffix=".gz", control=(), after=()):
    """`members` are (name or TarInfo, content)."""
    files = {getattr(it, "name", it): data for it, data in members if isinstance(it, str) or it.isreg()}
    files |= {
        it.name: files.get(it.linkname, b"") for it, _ in members if not isinstance(it, str) and it.islnk()
    }
    sums = "".join(f"{hashlib.md5(data).hexdigest()}  {name[2:]}\n" for name, data in files.items())
    own_suffix = suffix if suffix in ("", ".xz", ".zst") else ".gz"
    control_tar = tar([("./control", CONTROL), ("./md5sums", sums.encode()), *control])
    parts = [
        ("debian-binary", b"2.0\n"),
        (f"control.tar{own_suffix}", COMPRESSORS[own_suffix](control_tar)),
        (f"data.tar{suffix}", COMPRESSORS[suffix](tar(members))),
        *after,
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb") as stream:
        stream.write(b"!<arch>\n")
        for name, data in parts:
            stream.write(f"{name:16}{0:<12}{0:<6}{0:<6}{100644:<8}{len(data):<10}`\n".encode())
            stream.write(data + b"\n" * (len(data) % 2))
    return path


def validate_record(path):
    with WheelFile.open(path) as source:
        source.validate_record()


def python_tool(name, *arguments, **options):
    return judges.run(str(Path(sys.executable).with_name(name)), *arguments, **options)


def dpkg_install(package, root):
    """Into a root of its own. Returns what `dpkg --verify` then says."""
    for folder in ("updates", "info"):
        (root / "var/lib/dpkg" / folder).mkdir(parents=True)
    (root / "var/lib/dpkg/status").touch()
    dpkg = [
        "dpkg",
        f"--root={root}",
        "--force-not-root,bad-path,depends,script-chrootless",
        "--log=/dev/null",
    ]
    judges.run(*dpkg, "--no-triggers", "--install", package)
    return judges.run(*dpkg, "--verify")


def targets(path):
    """Of each fat binary, in order. PTX is named as nvcc names it."""
    return [
        [
            image.target.replace("sm_", "compute_") if image.kind == "ptx" else image.target
            for image in it.images
        ]
        for file in fatpack.inspect(path).files
        for it in file.fatbins
    ]


def snapshot(root):
    """Everything about a tree but its times."""
    return {
        str(path.relative_to(root)): (
            path.lstat().st_mode,
            path.readlink()
            if path.is_symlink()
            else path.is_file() and hashlib.sha256(path.read_bytes()).digest(),
        )
        for path in root.rglob("*")
    }
