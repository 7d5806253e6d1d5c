"""Small sound inputs of every kind, before and after fatpack has changed them."""

import os
import shutil
import tarfile
from dataclasses import dataclass
from unittest import mock

import fatpack
from tests.equipment import (
    bundles,
    containers,
    cuda_builds,
    hip_builds,
    images,
    judges,
    kpack,
    offload,
    packages,
    snippet,
    views,
    windows,
)
from tests.equipment.hipblaslt import installs as hipblaslt
from tests.equipment.host_fixtures import LLD
from tests.equipment.views import installs
from tests.equipment.windows import askers
from tests.port import building as ports

SETTINGS = b"""[tool.fatpack]
targets = ["gfx1031", "gfx1032"]
from = "gfx1030"
method = "relabel"
allow = ["partial"]
exclude = ["*.a"]
prune = true
ptx = "keep"
compress = true
level = 3
min-rocm = "6.4"
min-driver = 535
max-size = "1 GiB"
local-version = "gfx1031"
"""


@dataclass(frozen=True)
class Seed:
    files: dict[str, bytes]  # By their paths in the working folder.
    gpu: str  # One that can be added.
    weight: float  # Slow ones have less.
    spoiled: tuple[str, ...]  # Those of its files that may be damaged.
    is_cuda: bool = False  # Whether it is for `port`.

    @property
    def path(self):
        """What a command is given."""
        return next(iter(self.files)).partition("/")[0]


def seeds(folder):
    """By name. They are built in `folder`."""
    found = {}

    def add(name, path, gpu="gfx1031", weight=1.0, spoiled="", changed_for=None, is_cuda=False):
        paths = sorted(it for it in path.rglob("*") if it.is_file()) if path.is_dir() else [path]
        files = {str(it.relative_to(path.parent)): it.read_bytes() for it in paths}
        found[name] = Seed(files, gpu, weight, tuple(it for it in files if spoiled in it), is_cuda)
        if changed_for:
            fatpack.add_target(path, changed_for, cache=False)
            add(f"changed {name}", path, gpu, weight, spoiled)

    def written(name, content):
        (folder / name).write_bytes(content)
        return folder / name

    _bare_amd(add, written)
    _nvidia(add, written)
    _hosts(add, written, folder)
    _ports(add, folder)
    _packages(add, folder)
    _trees(add, folder)
    _kpack(add, folder)
    files = {"k.hipfb": bundles.small_bundle("gfx1030"), "pyproject.toml": SETTINGS}
    return found | {"settings": Seed(files, "gfx1031", 1, ("pyproject.toml",))}


def _bare_amd(add, written):
    plain = bundles.small_bundle("gfx906", "gfx1030")
    add("bundle", written("k.hipfb", plain), weight=2, changed_for="gfx1032")
    add("bundle to translate", written("k.hipfb", bundles.small_bundle("gfx1030")), "gfx1100", 0.5)
    for version, codec in ((1, "zlib"), (2, "zstd"), (3, "zstd")):
        content = bundles.compress(plain, version, codec)
        add(
            f"compressed bundle {version}",
            written("k.hipfb", content * 2),
            changed_for="gfx1032" * (version == 2),
        )
    add("code object", written("k.co", snippet.build("gfx1030", "s_nop 0")), weight=2)
    portable = hip_builds.build(
        "clang", "amdgcnspirv", "-use-spirv-backend", source=hip_builds.HERE / "portable.hip"
    )
    (spirv,) = images.bundles_of(portable)
    add("SPIR-V", written("k.hipfb", spirv), weight=0.1)


def _nvidia(add, written):
    text = cuda_builds.ptx(".reg .b32 r;\nmov.u32 r, %tid.x;", after=".global .b8 table[2] = {1, 2};")
    add("PTX", written("k.ptx", text), "sm_86", 0.3)
    add("PTX for AMD", written("k.ptx", text), "gfx1100", 0.3)
    fatpack.add_target(
        written("k.ptx", text), "sm_86", output=(path := written("k.fatbin", b"")), cache=False
    )
    add("changed fatbin", path, "sm_86")
    ((_, cubin),) = cuda_builds.dump(path, "cubin")
    add("cubin", written("k.cubin", cubin), "sm_86", 0.5)
    both = [("elf", "sm_86", cubin), ("ptx", "sm_75", text)]
    options = {
        "plain": ["--compress=false"],
        "zstd": ["--compress-all"],
        "group": ["--compress-all", "--concat"],
    }
    options["LZ4"] = ["--compress-all", "--compress-mode=speed"]
    for name, chosen in options.items():
        content = cuda_builds.fatbinary(both * (2 if name == "group" else 1), *chosen)
        add(f"{name} fatbin", written("k.fatbin", content), "sm_86", 0.7)
    add(
        "CUDA object",
        written("k.o", cuda_builds.build(86, "plain.cu", name="k.o").read_bytes()),
        "sm_86",
        0.5,
    )


def _hosts(add, written, folder):
    library = views.build(folder / "lib.so", "-shared")
    add("library", library, weight=2, changed_for="gfx1032")
    add("library with a view", views.build(library, "-shared", "-DGGML"), weight=2, changed_for="gfx1032")
    add(
        "program",
        views.build(folder / "program", "-pie", "-fPIE", *LLD.split(), "-Wl,-z,pack-relative-relocs"),
    )
    add("DLL", windows.small_dll(folder), changed_for="gfx1032")
    guarded = "-DGGML", "-Xclang", "-cfguard", "/guard:cf", f"/delayload:{askers.RUNTIME}"
    add("DLL with a view", askers.build(folder / "a.dll", *guarded), weight=0.6, changed_for="gfx1032")
    objects = [views.build(folder / name, "-c") for name in ("k.o", "a_name_that_needs_the_table.o")]
    judges.run("ar", "rcsD", folder / "lib.a", *objects)
    add("object", objects[0], changed_for="gfx1032")
    add("archive", folder / "lib.a", changed_for="gfx1032")
    for driver in ("--offload-new-driver", "--no-offload-new-driver"):
        built = hip_builds.build(
            "clang", "gfx1030", "-c", "-fgpu-rdc", driver, source=hip_builds.HERE / "callee.hip"
        )
        add(f"object of {driver}", written("k.o", built.read_bytes()), weight=0.4)
    add("offload binary 2", offload.rdc_object(folder, "gfx1030", "gfx1100"), weight=0.6)


def _ports(add, folder):
    library = ports.library()
    add("CUDA library", library, "gfx1100", 0.4, is_cuda=True)
    add("port", ports.port(library, folder / "port", cache=False).parent, "gfx1100", 0.3, "libpart")


def _packages(add, folder):
    kernels = bundles.small_bundle("gfx1030")
    link = packages.zip_info("demo/link", 0o120777), b"k.hipfb"
    add("wheel", packages.wheel(folder, [("demo/k.hipfb", kernels), link]), weight=2, changed_for="gfx1032")
    members = [
        (packages.tar_info("./usr", type=tarfile.DIRTYPE), b""),
        (f"./usr/{'long' * 30}.hipfb", kernels),
        (packages.tar_info("./usr/link", type=tarfile.SYMTYPE, linkname="../usr"), b""),
        (packages.tar_info("./usr/same", type=tarfile.LNKTYPE, linkname=f"./usr/{'long' * 30}.hipfb"), b""),
    ]
    with mock.patch("time.time", return_value=0):  # gzip records it.
        for suffix in ("", ".gz", ".xz", ".zst", ".bz2"):
            add(f"deb{suffix}", packages.deb(folder / "demo.deb", members, suffix), weight=0.5)
        _containers(add, folder, members, [("demo/k.hipfb", kernels), link])


def _containers(add, folder, in_tar, in_zip):
    for suffix in ("", ".gz", ".xz", ".zst", ".bz2"):
        (path := folder / f"demo.tar{suffix}").write_bytes(packages.COMPRESSORS[suffix](packages.tar(in_tar)))
        add(f"tar{suffix}", path, weight=0.3, changed_for="gfx1032" * (suffix in ("", ".zst")))
    add("zip", containers.zipped(folder / "demo.zip", in_zip), weight=0.5, changed_for="gfx1032")
    tree = containers.write_tree(folder / "conda", {"lib/k.hipfb": bundles.small_bundle("gfx1030")})
    add("RPM", containers.rpm(tree, folder / "rpm", "w0.ufdio"))
    files = sorted(it for it in containers.describe_for_conda(tree).rglob("*") if it.is_file())
    named = [(f"./{it.relative_to(tree)}", it.read_bytes()) for it in files]
    parts = {"info": named[:-1], "pkg": named[-1:]}
    tars = [
        (packages.zip_info(f"{part}-demo.tar.zst", method=0), bundles.zstd.compress(packages.tar(own)))
        for part, own in parts.items()
    ]
    add("conda", containers.zipped(folder / "demo.conda", tars), weight=0.7, changed_for="gfx1032")


def _trees(add, folder):
    for layout in ("lazy", "shared", "zlib"):
        installs.install(root := folder / layout / "tree", layout, library=("gfx1030", "gfx1031"))
        add(f"rocBLAS, {layout}", root, weight=0.3, spoiled=".dat")
    fatpack.add_target(root, "gfx1031", cache=False)
    add("rocBLAS with a made folder", root, weight=0.5, spoiled=".json")
    for layout in ("lazy", "shared"):  # A refused kernel makes fatpack read each solution.
        installs.install(root := folder / f"refused {layout}" / "tree", layout, refused=("wide", "half"))
        add(f"rocBLAS to translate, {layout}", root, "gfx1100", 0.5, spoiled=".dat")
    hipblaslt.install(root := folder / "with a view" / "tree")
    add("hipBLASLt", root, "gfx1103", 0.3, spoiled="lazy_gfx1102.dat")
    fatpack.add_target(root, "gfx1150", cache=False)
    add("library with only a view", root / hipblaslt.LIBRARY, weight=0.3)

    (root := folder / "by name" / "tree").mkdir(parents=True)
    (root / "k_gfx1030.fatbin.zst").write_bytes(bundles.zstd.compress(bundles.small_bundle("gfx1030")))
    (root / "k-gfx1030.hsaco").write_bytes(snippet.build("gfx1030", "s_nop 0"))
    add("kernel files", root, changed_for="gfx1032")

    root = folder / "site" / "tree"
    shutil.unpack_archive(packages.wheel(folder, [("k.hipfb", bundles.small_bundle("gfx1030"))]), root, "zip")
    add("installed wheel", root, weight=0.3, spoiled="RECORD")
    add("interrupted tree", _interrupted(root), spoiled="journal")


def _kpack(add, folder):
    code = {"lib/liba.so": kpack.code("gfx1030"), "lib/libb.so": kpack.code("gfx10-3-generic")}
    for compressed in (True, False):
        root = kpack.install(folder / f"kpack {compressed}" / "tree", code, compressed=compressed)
        add(
            f"kpack, {'compressed' if compressed else 'plain'}", root, spoiled=".kpack", changed_for="gfx1032"
        )
    root = kpack.install(folder / "marked" / "tree", {"lib/liba.so": kpack.code("gfx1030")}, "-DGGML")
    add("marked library", root, weight=0.5, spoiled=".so", changed_for="gfx1032")


def _interrupted(root):
    """A copy of the tree as it is when a run is about to rename its first file."""
    copy, replace = root.parent.parent / "interrupted" / root.name, os.replace

    def copy_first(*paths):
        if not copy.exists():
            shutil.copytree(root, copy)
        return replace(*paths)

    with mock.patch("os.replace", copy_first):
        fatpack.add_target(root, "gfx1032", cache=False)
    return copy
