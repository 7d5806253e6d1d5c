"""Time fatpack beside the usual tools, on Debian's 1.3 GB rocSPARSE.

    .venv/bin/python -m benchmarks.speed [--runs N] [--only start|inspect|extract|relabel|translate] [LIBRARY]

`start` is `inspect` of a small library, beside a bare Python, and is run ten times as often.
Runs are interleaved, with the library in the page cache. The exit status is 1 if a goal is missed.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import FATPACK, HEADING, Contest, run_contest
from tests.equipment import corpus
from tests.equipment.cache import cached_directory

# hipcc's own dependencies are a whole compiler; the script needs only these.
ROC_OBJ_LS_PACKAGES = ("hipcc", "libfile-which-perl", "liburi-encode-perl")
START = Contest("start", [FATPACK, "inspect", "in.so"], "python -c pass", [sys.executable, "-c", "pass"], 5)


def contests(donors):
    """Each command runs in an empty directory, with the library linked as `in.so`.

    `donors` is a directory of the library's gfx1030 code objects.
    """
    return [
        Contest("inspect", [FATPACK, "inspect", "in.so"], "roc-obj-ls", [*roc_obj_ls(), "in.so"], 1),
        Contest(
            "extract",
            [FATPACK, "extract", "in.so", "-o", "out"],
            "llvm-objdump --offloading",
            ["llvm-objdump-22", "--offloading", "in.so"],
            1,
        ),
        Contest(
            "relabel",
            [FATPACK, "add-target", "in.so", "gfx1031", "-o", "out.so", "--no-cache"],
            "cp and sync",
            ["sh", "-c", "cp --reflink=never in.so out.so && sync out.so"],
            1.5,
        ),
        Contest(
            "translate",
            translation("gfx1100"),
            "llvm-objdump -d",
            ["llvm-objdump-22", "-d", *map(str, sorted(donors.iterdir()))],
            1,
            max_megabytes=1000,
            max_of_released=0.5,
        ),
    ]


def translation(target):
    return [FATPACK, "add-target", "in.so", target, "-o", "out.so", "--no-cache"]


def roc_obj_ls():
    if shutil.which("roc-obj-ls"):
        return ["roc-obj-ls"]

    def unpack(directory):
        subprocess.run(["apt-get", "-qq", "download", *ROC_OBJ_LS_PACKAGES], cwd=directory, check=True)
        for package in list(directory.glob("*.deb")):
            subprocess.run(["dpkg-deb", "-x", package, directory], check=True)

    root = cached_directory("roc-obj-ls", unpack)
    return ["perl", f"-I{root}/usr/share/perl5", f"{root}/usr/bin/roc-obj-ls"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("library", nargs="?", type=Path, help="default: rocSPARSE, downloaded")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--only", choices=["start", "inspect", "extract", "relabel", "translate"])
    arguments = parser.parse_args()
    library = (arguments.library or corpus.rocsparse()).resolve()

    print(f"{library.name}, {library.stat().st_size / 1e9:.2f} GB; median of {arguments.runs} runs\n")
    print(HEADING)
    results = []
    if arguments.only in (None, START.name):
        results.append(
            run_contest(START, corpus.file("gafime-rocm", "libgafime_rocm.so"), 10 * arguments.runs)
        )
    with tempfile.TemporaryDirectory() as donors:
        if arguments.only in (None, "translate"):
            subprocess.run([FATPACK, "extract", library, "--target=gfx1030", "-o", donors, "-q"], check=True)
        chosen = (each for each in contests(Path(donors)) if arguments.only in (None, each.name))
        results += [run_contest(contest, library, arguments.runs) for contest in chosen]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
