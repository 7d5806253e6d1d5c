"""Put damaged inputs through the commands, in this process, and say what should not have happened."""

import io
import os
import random
import shutil
import signal
import tempfile
import traceback
from collections import Counter
from contextlib import ExitStack, chdir, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from unittest import mock

from fatpack.cli import main
from fatpack.execute.workers import Workers
from fatpack.runtime import runtimes_in
from tests.equipment import judges
from tests.equipment.mutation.layers import mutate

PATIENCE = 60  # Seconds for one command. Most take a few milliseconds.
_ANSWERS = (0, 1, 2, 3, 4)
_OUTPUT, _JOURNAL = "out", ".fatpack-journal"
READING = (
    "inspect",
    "inspect -v",
    "check -t GPU",
    "verify --no-cache",
    "manifest",
    "extract -n -o out",
)
WRITING = (
    *["add-target -t GPU --no-cache --allow experimental"] * 3,
    *["restore"] * 2,
    "prune --for gfx1030,sm_86",
    "prune --remove gfx906,gfx1032,sm_75",
    "compress --level 1",
    "apply -t GPU --prune --compress --level 1 --no-cache",
    "extract",
)


class HangError(BaseException):
    pass


@dataclass(frozen=True)
class Fault:
    number: int
    command: str
    what: str


@dataclass
class Tally:
    """For each format, how many mutations it had, and how often a command ended with each status."""

    mutations: Counter = field(default_factory=Counter)
    statuses: Counter = field(default_factory=Counter)
    real_runs: int = 0
    faults: list[Fault] = field(default_factory=list)


def draw(seeds, number):
    """The files, the format that is damaged, and the commands. They depend only on `number` and the seeds."""
    chance = random.Random(number)
    (seed,) = chance.choices(list(seeds.values()), [it.weight for it in seeds.values()])
    name = chance.choice(seed.spoiled)
    content, format = mutate(chance, seed.files[name], name)
    reading, writing = chance.choice(READING), chance.choice(WRITING)
    if format == "settings":
        reading, writing = "check", "apply --no-cache"
    if seed.is_cuda:
        writing = "port -t GPU --no-cache --allow vendor-licensed,partial"
    places = [*["-n -o out"] * 6, "-o out", _in_place(writing)]
    place = _in_place(writing) if format == "journal" else chance.choice(places)  # Only that settles one.
    style = chance.choice(["--json"] * 7 + ["-v"])
    lines = (f"{it} {seed.path} {style}".replace("GPU", seed.gpu) for it in (reading, f"{writing} {place}"))
    return seed.files | {name: content}, format, [line.split() for line in lines]


def _in_place(writing):
    return {"prune": "--in-place", "compress": "--in-place", "extract": "-o out", "port": "-o out"}.get(
        writing.split()[0], ""
    )


def run(seeds, numbers, folder, on_fault=lambda fault: None):
    tally = Tally()
    with _workplace(folder) as work:
        for number in numbers:
            files, format, commands = draw(seeds, number)
            lay_out(files, work)
            tally.mutations[format] += 1
            for command in commands:
                is_real = command is commands[-1] and "-n" not in command
                status, fault = judge(command, files, work, is_real=is_real)
                tally.statuses[format, status] += 1
                tally.real_runs += is_real
                if fault:
                    tally.faults.append(Fault(number, " ".join(command), fault))
                    on_fault(tally.faults[-1])
    return tally


def lay_out(files, work):
    for path in work.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    for name, content in files.items():
        (work / name).parent.mkdir(parents=True, exist_ok=True)
        (work / name).write_bytes(content)


def judge(command, files, work, *, is_real):
    """Its exit status, and what was wrong, if anything."""
    status, said = _call(command)
    if status not in _ANSWERS or "Traceback" in said:
        return status, f"exit {status}: {said}"
    if left := os.listdir(tempfile.gettempdir()):
        return status, f"it left {left} in the temporary folder"
    after, writes = _contents(work), is_real and status == 0
    changed = {name for name in (*files, *after) if files.get(name) != after.get(name)}
    if _OUTPUT in command:
        changed -= {name for name in changed if writes and name.partition("/")[0] == _OUTPUT}
    elif writes or (
        is_real and any(name.endswith(_JOURNAL) for name in changed)
    ):  # It settled an earlier run.
        changed -= {name for name in changed if name.partition("/")[0] in command}
    if changed or (not writes and os.path.lexists(_OUTPUT)):
        return status, f"exit {status}, and it changed {sorted(changed) or _OUTPUT}"
    if writes and command[0] != "extract" and after != files:
        result = _OUTPUT if _OUTPUT in command else command[-2]
        reopened, said = _call(["inspect", result, "--json"])
        if reopened and _call(["inspect", command[-2], "--json"])[0] == 0:
            return status, f"what it wrote cannot be read: {said}"
    return status, None


def _call(command):
    errors = io.StringIO()
    output = io.TextIOWrapper(io.BytesIO(), "utf-8")
    signal.setitimer(signal.ITIMER_REAL, PATIENCE, PATIENCE)
    try:
        with redirect_stdout(output), redirect_stderr(errors):
            return main(command), errors.getvalue()
    except HangError:
        return "hang", traceback.format_exc(-6)
    except Exception:
        return "crash", traceback.format_exc(-6)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _contents(work):
    paths = (Path(folder, name) for folder, _, names in os.walk(work) for name in names)
    return {str(path.relative_to(work)): path.read_bytes() for path in paths}


class _LastingWorkers(Workers):
    """Starting LLVM takes as long as a hundred mutations, so one child serves all the runs."""

    def stop(self):
        pass

    close = stop


@contextmanager
def _workplace(folder):
    def give_up(*_):
        raise HangError

    work, temporary, workers = folder / "work", folder / "temporary", _LastingWorkers()
    with ExitStack() as stack:
        for path in (work, temporary):
            path.mkdir(exist_ok=True)
        stack.enter_context(chdir(work))
        search_path = f"{judges.spirv_translator().parent}:{os.environ['PATH']}"
        tools = {"PATH": search_path, "HIP_DEVICE_LIB_PATH": str(judges.device_libraries())}
        stack.enter_context(mock.patch.dict(os.environ, tools, FATPACK_TRACEBACK="1"))
        stack.enter_context(mock.patch("tempfile.tempdir", str(temporary)))
        for user in ("execute.jobs", "planning.hollows"):
            stack.enter_context(mock.patch(f"fatpack.{user}.Workers", lambda: workers))
        stack.enter_context(mock.patch("fatpack.planning.runtimes.runtimes_in", cache(runtimes_in)))
        stack.callback(signal.signal, signal.SIGALRM, signal.signal(signal.SIGALRM, give_up))
        stack.callback(Workers.close, workers)
        stack.callback(Workers.stop, workers)
        yield work
