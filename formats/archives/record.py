"""A Python distribution's RECORD: each file's path, digest and size."""

from __future__ import annotations

import base64
import csv
import hashlib
import io
from collections.abc import Iterable, Mapping

from fatpack.formats.source import Source

MAX_SIZE = 256 << 20
Row = tuple[str, str]  # The digest and the size, as they are written.
UNCHECKED: Row = ("", "")


def row_for(chunks: Iterable[bytes]) -> Row:
    digest, size = hashlib.sha256(), 0
    for chunk in chunks:
        digest.update(chunk)
        size += len(chunk)
    return f"sha256={base64.urlsafe_b64encode(digest.digest()).rstrip(b'=').decode()}", str(size)


def read_whole(source: Source) -> bytes:
    """A list of a package's files."""
    if source.size > MAX_SIZE:
        raise source.error(0, f"it is larger than the limit of {MAX_SIZE >> 20} MiB")
    return source.read(0, source.size)


def read_record(source: Source) -> tuple[dict[str, Row], str]:
    """The rows by path, and the line ending."""
    text = read_whole(source).decode("utf-8", "surrogateescape")
    try:
        rows = [[*row, *UNCHECKED] for row in csv.reader(io.StringIO(text, newline="")) if row]
    except csv.Error as error:
        raise source.error(0, f"it is not CSV: {error}") from None
    return {path: (digest, size) for path, digest, size, *_ in rows}, "\r\n" if "\r\n" in text else "\n"


def encode_record(rows: Mapping[str, Row], line_ending: str) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator=line_ending).writerows((path, *row) for path, row in rows.items())
    return text.getvalue().encode("utf-8", "surrogateescape")


def contradicted(recorded: Mapping[str, Row], actual: Mapping[str, Row]) -> list[str]:
    """The files whose digest is missing or wrong. A digest of another kind is not compared."""
    return [
        name
        for name, (digest, _) in actual.items()
        if not (old := recorded.get(name, UNCHECKED)[0])
        or (old.startswith("sha256=") and old.rstrip("=") != digest)
    ]
