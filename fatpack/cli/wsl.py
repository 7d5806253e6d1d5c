"""A command that was typed on Windows, as it must be typed in WSL, the Linux that comes with Windows."""

from __future__ import annotations

import ntpath
import re
import shlex
from collections.abc import Sequence

_OPTION = re.compile(r"--[\w-]+=|-\w|")
_DRIVE = re.compile(r"(?:\\\\\?\\)?([A-Za-z]):")
_INSIDE_WSL = re.compile(r"\\\\wsl(?:\$|\.localhost)\\[^\\]+", re.IGNORECASE)


def advice(arguments: Sequence[str], folder: str) -> tuple[str, str]:
    """A sentence, and the command to follow it. `folder` is the working directory."""
    words = []
    for word in arguments:
        option = _OPTION.findall(word)[0]
        value = word.removeprefix(option)
        words.append(option + (_path(value, folder) if "\\" in value or _DRIVE.match(value) else value))
    place = _path(folder, folder)
    steps = "WSL can do it to the same files. Start it with `wsl`, install fatpack there, and"
    if any(_OPTION.sub("", it, count=1).startswith("//") for it in (place, *words)):
        return f"{steps} run the command again. It sees no network folder, so copy the files to a drive", ""
    return f"{steps} run:", f"cd {shlex.quote(place)} && {shlex.join(['fatpack', *words])}"


def _path(path: str, folder: str) -> str:
    """A relative path stays one."""
    if ntpath.splitdrive(path)[0] or path.startswith("\\"):
        drive, rest = ntpath.splitdrive(ntpath.normpath(ntpath.join(folder, path)))
        letter = _DRIVE.fullmatch(drive)
        start = f"/mnt/{letter[1].lower()}" if letter else "" if _INSIDE_WSL.fullmatch(drive) else drive
        path = start + ntpath.join("\\", rest)
    return path.replace("\\", "/")
