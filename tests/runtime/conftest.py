import shutil
from pathlib import Path

import pytest

from tests.equipment import corpus


@pytest.fixture
def library(tmp_path):
    """A copy of Debian's rocRAND, which has no gfx11 code."""
    return Path(shutil.copy(corpus.rocrand(), tmp_path))
