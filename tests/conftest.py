import shutil
from collections import defaultdict
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.equipment import bundles, corpus

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Of a test with `quick_share(count)`, that many cases stay quick, evenly spread. The others are slow."""
    cases = defaultdict(list)
    for item in items:
        if (share := item.get_closest_marker("quick_share")) and not item.get_closest_marker("slow"):
            cases[item.function, *share.args].append(item)
    for (_, count), found in cases.items():
        quick = {number * len(found) // count for number in range(count)}
        for item in (item for at, item in enumerate(found) if at not in quick):
            item.add_marker("slow")


@pytest.fixture(scope="session", autouse=True)
def _private_job_cache(tmp_path_factory):
    """Keep tests out of the user's cache. They share this one, so that a library is translated once."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        for name in ("FATPACK_TARGETS", "FATPACK_CACHE_DIR", "SOURCE_DATE_EPOCH"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture
def library(tmp_path):
    """A copy of Debian's rocRAND, which has no gfx11 code."""
    return Path(shutil.copy(corpus.rocrand(), tmp_path))


@pytest.fixture
def bundle(tmp_path):
    """A bare bundle of one small gfx1030 kernel."""
    path = tmp_path / "kernels.hipfb"
    path.write_bytes(bundles.small_bundle("gfx1030"))
    return path
