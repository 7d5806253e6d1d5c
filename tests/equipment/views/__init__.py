"""Libraries that ask for the GPU's name, and a stand-in for HIP that tells them any name."""

import hashlib
import os
import shutil
import sys
from pathlib import Path

from tests.equipment import bundles, judges
from tests.equipment.cache import cached_directory

HERE = Path(__file__).parent
# Loads the libraries globally, in order, and then calls the functions given as library:function.
CLIENT = """
import ctypes, os, sys
calls = [word.rpartition(":") for word in sys.argv[1:]]
load = ctypes.CDLL(None).dlopen
load.restype = ctypes.c_void_p
handles = [load(path.encode(), os.RTLD_LAZY | os.RTLD_GLOBAL) for path, _, _ in calls]
for handle, (path, _, function) in zip(handles, calls):
    getattr(ctypes.CDLL(path, handle=handle), function)()
"""


def _cached(name, inputs, make):
    sources = [path.read_bytes() for path in sorted(HERE.iterdir()) if path.is_file()]
    digest = hashlib.sha256(repr((inputs, sources)).encode()).hexdigest()[:12]
    return cached_directory(f"view-{digest}", lambda directory: make(directory / name)) / name


def runtime():
    def make(path):
        judges.run("gcc", "-shared", "-fPIC", "-fexceptions", HERE / "runtime.c", "-o", path)

    return _cached("libstandin.so", (), make)


def build(destination, *options, source="asker.cpp", bundle=None, hip=None):
    """A copy of `source`, linked with the bundle's bytes and, by default, against the stand-in."""
    bundle, hip = bundle or bundles.small_bundle("gfx1030"), hip or runtime()

    def make(path):
        path.with_name("bundle").write_bytes(bundle)
        kind = ["-fPIC"] if "-shared" in options else ["-DPROGRAM"]
        inputs = [f'-DBUNDLE="{path.with_name("bundle")}"', HERE / source, hip, f"-Wl,-rpath,{hip.parent}"]
        judges.run("g++", "-O2", *kind, *options, *inputs, "-o", path)

    return Path(shutil.copy(_cached("built", (options, source, bundle, hip), make), destination))


def output(gpu, *calls):
    """Each call is a program, or a library with a function."""
    command = [sys.executable, "-c", CLIENT, *calls] if ":" in str(calls[0]) else calls
    environment = os.environ | {"GPU": gpu, "LD_LIBRARY_PATH": str(runtime().parent)}
    return judges.run(str(command[0]), *command[1:], env=environment).splitlines()
