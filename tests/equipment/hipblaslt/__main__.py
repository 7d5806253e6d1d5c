"""Prunes Debian's hipBLASLt for one GPU, adds its siblings, and calls the real library on the mock GPU.

    .venv/bin/python -m tests.equipment.hipblaslt [--suite unstable] [--pruned-to GPU] [--gpu GPU ...]

Debian's suites move, so no test may depend on this. It exits with 1 if any check fails.
"""

import argparse
import filecmp
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec

from tests.equipment import llama
from tests.equipment.cache import ROOT
from tests.equipment.hipblaslt import calls
from tests.equipment.llama import debian
from tests.equipment.llama.programs import LIBRARIES
from tests.equipment.llama.witness import Witness
from tests.equipment.packages import targets

PACKAGE = "libhipblaslt1"
OF_EVERY_GPU = (
    "TensileLiteLibrary_lazy_Mapping.dat",
    "hipblasltExtOpLibrary.dat",
    "hipblasltTransform.hsaco",
)


def fatpack(*arguments):
    command = [sys.executable, "-m", "fatpack", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    print((done.stdout + done.stderr) * bool(done.returncode), end="")
    return done.returncode == 0


def named_by_tables(folder, gpu):
    """The files that lead to the GPU's kernels, and those that they name."""

    def values(node):
        if isinstance(node, dict | list):
            return {it for each in (node.values() if isinstance(node, dict) else node) for it in values(each)}
        return {node} if isinstance(node, str) else set()

    master = f"TensileLibrary_lazy_{gpu}.dat"
    choices, operations = (
        msgspec.msgpack.decode((folder / it).read_bytes()) for it in (master, OF_EVERY_GPU[1])
    )
    shards = {
        it + end for it in values(choices) if it.startswith("TensileLibrary_") for end in (".dat", ".co")
    }
    others = {it for it in values(operations[gpu]) if it.endswith(".co")}
    return {master, f"Kernels.so-000-{gpu}.hsaco", *OF_EVERY_GPU, *shards, *others}


def computed(tree, gpu):
    """What the calls give, and whose code ran: Debian's runtime may fall back on a sibling's."""
    witness = Witness(goes_on=True)
    return calls.run(tree, gpu, calls.every_call(), witness), witness


def checks(shipped, tree, donor, gpus):
    """Each check's name, whether it passed, and what was seen."""
    before = calls.run(shipped, donor, calls.every_call())
    passed = fatpack("prune", tree, "--for", donor, "--in-place")
    kept, named = set(os.listdir(tree / calls.FOLDER)), named_by_tables(shipped / calls.FOLDER, donor)
    total = len(os.listdir(shipped / calls.FOLDER))
    yield (
        "prune",
        passed and kept == named,
        f"{len(kept)} of {total} files stay; the tables name {len(named)}",
    )
    own, witness = computed(tree, donor)
    is_same = (own.opened, len(own.kernels)) == (before.opened, len(before.kernels))
    yield "opens", is_same and own.opened <= kept, f"the calls open {len(own.opened)} of them, as before"
    unrun = sum(it in witness.errors for it in own.kernels)
    seen = (
        f"{len(own.right)} calls equal numpy's, and {len(own.wrong)} do not; the emulator cannot run {unrun}"
    )
    yield donor, bool(own.right) and len(own.wrong) <= unrun, seen

    for gpu in gpus:
        control, _ = computed(tree, gpu)
        products = [it for it in (*control.right, *control.wrong) if "-" in it]
        yield "control", not products, f"{len(products)} products succeed on {gpu} before it is added"
    passed = fatpack("add-target", tree, ",".join(gpus)) and fatpack("verify", tree)
    yield (
        "addition",
        passed and fatpack("check", tree, "-t", ",".join([donor, *gpus])),
        "with check and verify",
    )

    def as_on_donor(root, gpu):
        outcome, witness = computed(root, gpu)
        processors = witness.processors
        seen = f"{len(outcome.right)} calls equal numpy's, with code for {', '.join(processors)}"
        return gpu, outcome == own and processors == {gpu}, seen

    yield from (as_on_donor(tree, gpu) for gpu in (*gpus, donor))
    alone = tree.with_name("alone")
    yield "prune", fatpack("prune", tree, "--for", gpus[0], "-o", alone), f"a copy, for {gpus[0]} alone"
    yield as_on_donor(alone, gpus[0])
    library = next((shipped / LIBRARIES).glob("libhipblaslt.so.?")).relative_to(shipped)
    passed = fatpack("restore", tree) and filecmp.cmp(tree / library, shipped / library, shallow=False)
    is_gone = all(set(gpus).isdisjoint(it) and it for it in targets(tree))
    yield "restore", passed and is_gone, "the added code is gone, and the library has its own bytes"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--suite", default=llama.NEWER_SUITE)
    parser.add_argument("--pruned-to", default="gfx1102", metavar="DONOR")
    parser.add_argument("--gpu", nargs="+", default=["gfx1103", "gfx1150"])
    options, failures = parser.parse_args(), 0
    archives = debian.archives(options.suite, (PACKAGE,), alone=True)
    shipped = debian.unpacked(archives)
    print(f"{PACKAGE} {debian.versions(archives)[PACKAGE]}; {llama.versions(of_newer_hip=True)}")
    with tempfile.TemporaryDirectory(dir=ROOT) as work:
        tree = shutil.copytree(shipped, Path(work, "tree"), symlinks=True, copy_function=os.link)
        for name, passed, seen in checks(shipped, tree, options.pruned_to, options.gpu):
            print(f"  {name:9}{'' if passed else 'FAILED: '}{seen}", flush=True)
            failures += not passed
            if not passed and name in ("prune", "addition"):
                break
    print(f"{failures} failed")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
