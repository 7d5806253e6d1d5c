"""A package format is one module and one row: the commands need to be told nothing else."""

import json
import sys
import tarfile

from tests.equipment import bundles, judges, packages

# The row must be there before the commands are imported, so this runs in a child.
WITH_PLAIN_TAR = """
import json, sys, types
from dataclasses import dataclass
import fatpack
from fatpack.core.model import Problem
from fatpack.formats.archives import kinds, package, tar, tar_layout
from fatpack.formats.patchwork import window

@dataclass(frozen=True)
class Plain(package.Archive):
    tar: tar.Tar
    sizes = property(lambda self: self.tar.sizes)
    def open(self, member):
        return window(self.title(member), self.tar.content(member))
    def stored_size(self, member, span):
        return len(span)
    def repack(self, edits, how):
        return package.Repacked(tar_layout.lay_out(self.tar, edits))
    def stale_records(self, jobs):
        return Problem("stale-list", "it is stale") if "stale" in self.sizes else None

module = sys.modules[f"{kinds.__package__}.plain"] = types.ModuleType("plain")
module.read = lambda source, spool, budget: Plain(source, spool, tar.read_tar(source, budget))
kinds.KINDS = (kinds.Kind("plain", "plain", (".plain",), lambda name, *_: ".plain" in name), *kinds.KINDS)

given, stale, added, restored = sys.argv[1:]
fatpack.add_target(given, "gfx1031", output=added)
fatpack.restore(added, output=restored)
verdicts = [fatpack.check(given, "gfx1031"), fatpack.check(added, "gfx1031"), fatpack.verify(added)]
facts = [fatpack.inspect(stale).files[0].kind, fatpack.verify(stale).problems[0].code]
print(json.dumps([*(it.status for it in verdicts), *facts]))
"""


def test_a_format_that_is_only_a_row_and_a_module_serves_the_commands(tmp_path):
    given, stale, added, restored = paths = [tmp_path / f"{name}.plain" for name in "abcd"]
    given.write_bytes(packages.tar([("lib/k.hipfb", bundles.small_bundle("gfx1030")), ("notes", b"text")]))
    stale.write_bytes(packages.tar([("stale", b"")]))
    answers = json.loads(judges.run(sys.executable, "-c", WITH_PLAIN_TAR, *paths))
    assert answers == ["failed", "ok", "ok", "plain", "stale-list"]
    with tarfile.open(added) as archive:
        (tmp_path / "k.hipfb").write_bytes(archive.extractfile("lib/k.hipfb").read())
    assert packages.targets(tmp_path / "k.hipfb") == [["gfx1030", "gfx1031"]]
    assert restored.read_bytes() == given.read_bytes()
