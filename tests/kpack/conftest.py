import pytest

from tests.equipment import kpack


@pytest.fixture
def tree(tmp_path):
    """Two libraries that share their archives. They dispatch by the GPU's name."""
    libraries = {
        "lib/liba.so": kpack.code("gfx1030", "gfx906"),
        "lib/libb.so": kpack.code("gfx1030", "gfx906", body="v_mov_b32 v2, v0"),
    }
    return kpack.install(tmp_path / "tree", libraries, "-DGGML")


@pytest.fixture
def wheels(tmp_path):
    """A host wheel, and the device wheel for gfx1030."""
    folder = tmp_path / "wheels"
    library = kpack.small_library(folder, "lib/liba.so", "-DGGML")
    archives = kpack.archives({"lib/liba.so": [kpack.code("gfx1030")]})
    host = kpack.wheel(folder, "demo", {"lib/liba.so": library})
    return host, kpack.wheel(folder, "demo-device-gfx1030", archives, "Requires-Dist: demo==1.0")
