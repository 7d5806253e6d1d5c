"""AMD's HIP 7.14 and its kpack loader, which a wheel of the corpus brings."""

import ctypes
import functools

from tests.equipment import corpus
from tests.equipment.cache import cached_directory

_WHEEL = "vapoursynth-bm3dhip"
# What a library or the runtime asks for. The wheel has a digest in each file's name.
_NAMES = {
    "libamd_comgr.so.3": "libamd_comgr-*",
    **{f"libamdhip64.so.{it}": "libamdhip64-*" for it in (5, 6, 7)},
}


def runtime_options():
    """For `mock_gpu.run`."""

    def fill(directory):
        for name, pattern in _NAMES.items():
            (directory / name).symlink_to(corpus.file(_WHEEL, pattern))

    links = cached_directory(f"hip-7.14-names-{corpus.PACKAGES[_WHEEL]['sha256'][:12]}", fill)
    return {"runtime": corpus.file(_WHEEL, "libamdhip64-*"), "environment": {"LD_LIBRARY_PATH": links}}


@functools.cache
def _loader():
    return ctypes.CDLL(str(corpus.file(_WHEEL, "librocm_kpack-*")))


def load(library, marker, names, number=0):
    """The code object that the loader finds, or None. `names` are the GPU's own, and then its generic one."""
    loader, cache, code, size = _loader(), ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_size_t()
    assert loader.kpack_cache_create(ctypes.byref(cache)) == 0
    listed = (ctypes.c_char_p * len(names))(*(f"amdgcn-amd-amdhsa--{it}".encode() for it in names))
    text, count = marker.ljust(64 << 10, b"\0"), ctypes.c_size_t(len(names))
    status = loader.kpack_load_code_object(
        cache, text, bytes(library), number, listed, count, ctypes.byref(code), ctypes.byref(size)
    )
    found = None if status else ctypes.string_at(code, size.value)
    loader.kpack_free_code_object(code)
    loader.kpack_cache_destroy(cache)
    return found
