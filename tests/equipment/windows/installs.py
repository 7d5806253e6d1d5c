"""Small installations of rocBLAS for Windows."""

from tests.equipment import bundles
from tests.equipment.views import installs
from tests.equipment.windows import askers

DLL = "lib/rocblas.dll"


def install(root, *arguments, library=("gfx1030",), **options):
    folder = installs.install(root, *arguments, library=library, **options)
    (root / installs.LIBRARY).unlink()
    askers.build(root / DLL, askers.DIRECT, "-DROCBLAS", bundle=bundles.small_bundle(*library))
    return folder


def name_seen(root, gpu):
    return askers.outputs((gpu, root / DLL))[0][0].partition("|")[0]
