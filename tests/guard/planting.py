"""A copy of this checkout with one change, to show that a check can fail."""

import re
import shutil

from tests.guard.checkouts import PACKAGES, REPOSITORY, TRANSLATION


def planted(folder, old, new, under=""):
    """The pattern `old` becomes `new` in each Python file under that path, wherever it is there."""
    for name in PACKAGES:
        shutil.copytree(REPOSITORY / name, folder / name, symlinks=True)
    for name in TRANSLATION:
        (folder / name).parent.mkdir(exist_ok=True)
        shutil.copy(REPOSITORY / name, folder / name)
    paths = [path for path in (folder / under).rglob("*.py") if re.search(old, path.read_text())]
    assert paths, f"the source no longer has {old}"
    for path in paths:
        path.write_text(re.sub(old, new, path.read_text()))
    return folder
