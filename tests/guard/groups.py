"""The groups of cases. Each is built once, and again when a file that it comes from changes."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from tests.equipment.cache import cached_directory
from tests.guard import kernels, sessions, store

_TESTS = Path(__file__).parents[1]


@dataclass(frozen=True)
class Group:
    build: Callable[[], Iterable[tuple[str, dict]]]  # Names, with the arguments for the runner.
    sets: str  # The larger choices that it is part of.
    sources: str = ""  # Patterns under tests/, beside the module of `build`.
    follows_routes: bool = False

    @property
    def name(self):
        return self.build.__name__

    def cases(self):
        patterns = f"guard/{self.build.__module__.rpartition('.')[2]}.py corpus.toml {self.sources}".split()
        paths = sorted(path for pattern in patterns for path in _TESTS.glob(pattern))
        key = store.digest([path.read_bytes() for path in paths], self.follows_routes and kernels.routes())

        def fill(directory):
            found = list(self.build())
            assert len(dict(found)) == len(found), "two cases share a name"
            (directory / "cases.json").write_text(json.dumps(dict(found)))

        return json.loads(
            (cached_directory(f"guard/cases/{self.name}-{key}", fill) / "cases.json").read_text()
        )


_HARNESS = "translation/harness.py"
_EXAMPLES = f"{_HARNESS} translation/*examples.py"
_SWEEP = f"{_HARNESS} translation/sweep/*.py translation/test_opcodes.py"
_BUILDS = (
    "equipment/*/*.hip equipment/*/*.cu equipment/views/*.cpp equipment/windows/*.c equipment/packages.py"
)
GROUPS = (
    Group(kernels.pairs, "default translator", _HARNESS, follows_routes=True),
    Group(kernels.examples, "default translator", _EXAMPLES),
    Group(kernels.opcodes, "default translator", _SWEEP),
    Group(kernels.drawn, "default translator", "equipment/drawn/*/*.[ph]*", follows_routes=True),
    Group(kernels.vendors, "default translator"),
    Group(sessions.audits, "default translator", "translation/test_recalls.py"),
    Group(sessions.answers, "default commands"),
    Group(sessions.relabels, "default commands"),
    Group(sessions.packages, "default commands", _BUILDS),
    Group(sessions.compilers, "default commands", _BUILDS),
    Group(kernels.forms, "heavy", _SWEEP),
    Group(sessions.libraries, "heavy"),
)


def chosen(names):
    """Each name is a group's or a set's, or `all`."""
    return [group for group in GROUPS if not {"all", group.name, *group.sets.split()}.isdisjoint(names)]
