"""Command lines, with the files that they start from."""

import os
import shutil
import tempfile
from pathlib import Path

from tests.equipment import (
    bundles,
    corpus,
    cuda_builds,
    hip_builds,
    judges,
    released,
    snippet,
    views,
    windows,
)
from tests.equipment import packages as archives
from tests.guard.store import keep
from tests.ptx.samples import HEADER, SQUARES, WGMMA, kernel
from tests.translation.test_recalls import FAULTS, bundle_of
from tests.views.test_tensile import rocblas

_WHEEL = archives.WHEEL_NAME
_AMD = (
    "gfx803 gfx900 gfx902 gfx904 gfx906 gfx908 gfx90a gfx90c gfx942 gfx950 gfx1010 gfx1012 gfx1013 gfx1030"
    " gfx1031 gfx1100 gfx1101 gfx1102 gfx1103 gfx1150 gfx1151 gfx1153 gfx1170 gfx1200 gfx1201 gfx1250"
    " gfx9-generic gfx10-1-generic gfx10-3-generic gfx11-generic gfx12-generic"
)


def session(files, *lines, json=True, **environment):
    """A folder among `files` stands for all that is in it."""
    kept = {}
    for name, content in files.items():
        if isinstance(content, Path) and content.is_dir():
            inside = (path for path in sorted(content.rglob("*")) if path.is_file())
            kept |= {f"{name}/{path.relative_to(content)}": keep(path) for path in inside}
        else:
            kept[name] = keep(content)
    lines = [f"{line} --json" if json and not line.startswith("!") else line for line in lines]
    return {"files": kept, "lines": lines, "environment": environment}


def _round_trip(path, gpus, options=""):
    return (
        f"inspect {path}",
        f"check {path} -t {gpus}",
        f"add-target {path} {gpus} {options} -n",
        f"add-target {path} {gpus} {options}",
        f"manifest {path}",
        f"verify {path}",
        f"restore {path}",
    )


def _whole_life(path):
    return (
        *_round_trip(path, "gfx1031,gfx1100"),
        f"inspect {path} --by kernel",
        f"extract {path} -o images",
        f"add-target {path} gfx1032",
        f"add-target {path} gfx1032",
        f"add-target {path} gfx1033",
        f"add-target {path} gfx1250",
        f"check {path} -t gfx1032,gfx1250",
        f"compress {path} --in-place",
        f"prune {path} --for gfx1030,gfx1032 --in-place",
        f"inspect {path} --by file",
        f"manifest {path}",
        f"verify {path}",
        f"restore {path}",
        f"apply {path} gfx1034 --prune --compress",
    )


def audits():
    """`verify` on each fault of the released version, and on what takes its place."""
    for name, (program, target, _) in FAULTS.items():
        with tempfile.TemporaryDirectory() as folder:
            path = bundle_of(program, Path(folder))
            released.fatpack("add-target", path, target, "--no-cache")
            yield name, session({"k": path}, "verify k", "restore k", f"add-target k {target}", "verify k")


def answers():
    """What needs no file."""
    yield "targets", session({}, "targets --json", "targets", "targets -v", json=False)
    for source in _AMD.split():
        yield f"explain {source}", session({}, *(f"explain {source} {target}" for target in _AMD.split()))
    others = (
        *("gfx1030 gfx1201", "gfx1010 gfx1030", "gfx906:sramecc+ gfx900", "gfx90a:xnack+ gfx942:xnack-"),
        *(
            "'RX 6700 XT' 11.0.0",
            "sm_75 sm_89",
            "sm_90 sm_75",
            "sm_80 gfx1100",
            "gfx1030 sm_80",
            "gfx13 gfx1",
        ),
    )
    yield "explain in words", session({}, *(f"explain {pair}" for pair in others), json=False)
    mistakes = "inspct x", "inspect", "inspect x", "add-target x", "prune x", "check x -t gfx13", "verify -z"
    yield "mistakes", session({}, *mistakes)
    commands = "add-target apply batch check compress explain extract inspect manifest prune restore shelter"
    helps = (f"{name} --help" for name in ("", *commands.split(), "targets", "verify"))
    yield "help", session({}, "--version", *helps, json=False)


def relabels():
    """Each row that relabels, with a kernel that meets its conditions and one that does not."""
    dot, load = "v_dot2_f32_f16 v0, v1, v2, v3", "global_load_short_d16 v0, v[2:3], off"
    large = {"next_free_vgpr": 256, "workgroup": 1024, "workgroup_processor_mode": 0}
    for name, source, body, settings, destinations in [
        ("plain", "gfx900", "", {}, "gfx902 gfx904 gfx906"),
        ("mixed", "gfx900", "v_mad_mix_f32 v0, v1, v2, v3", {}, "gfx904 gfx906"),
        ("half load", "gfx900", load, {}, "gfx906 gfx906:sramecc-"),
        ("dot", "gfx906:xnack-", dot, {}, "gfx900 gfx90c:xnack+"),
        ("plain", "gfx1010", "", {}, "gfx1012"),
        ("dot", "gfx1012", dot, {}, "gfx1011 gfx1010"),
        ("plain", "gfx1030", "", {}, "gfx1036"),
        ("plain", "gfx1100", "", {}, "gfx1101 gfx1102 gfx1103 gfx1151"),
        ("large", "gfx1100", "", large, "gfx1102 gfx1150"),
        ("plain", "gfx1102", "", {}, "gfx1100"),
        ("plain", "gfx1103", "", {}, "gfx1100 gfx1150"),
        ("plain", "gfx1150", "", {}, "gfx1151 gfx1152"),
        ("large", "gfx1151", "", large, "gfx1150"),
        ("plain", "gfx1200", "", {}, "gfx1201"),
        ("plain", "gfx11-generic", "", {"version": 6}, "gfx1100"),
    ]:
        files = {"k": bundles.bundle({source: snippet.build(source, body, **settings)})}
        lines = [f"add-target k {it} -o {it} --method relabel" for it in destinations.split()]
        lines += [f"add-target k {destinations.replace(' ', ',')} --allow partial", "verify k"]
        yield f"{source}, {name}", session(files, *lines)


def containers(folder):
    """A name for each kind of PATH, with its bytes, file or folder."""
    bundle = bundles.small_bundle("gfx906", "gfx1030")
    library = hip_builds.build("clang", "gfx906 gfx1030")
    unit = hip_builds.build("clang", "gfx906 gfx1030", "-c")
    judges.run("ar", "rcsD", folder / "lib.a", unit)
    members = {"demo/lib.so": library.read_bytes(), "demo/k.hipfb": bundle, "demo/a.py": b"pass"}
    in_deb = [(f"./usr/lib/{name}", content) for name, content in members.items()]
    (folder / "dll").mkdir()
    rocblas(folder / "rocblas")
    yield "k.hipfb", bundle
    yield "compressed.hipfb", bundles.compress(bundle, 2)
    yield "lib.so", library
    yield "asker.so", views.build(folder / "asker.so", "-shared", bundle=bundle)
    yield "unit.o", unit
    yield "lib.a", folder / "lib.a"
    yield "small.dll", windows.small_dll(folder / "dll")
    yield _WHEEL, archives.wheel(folder, members.items())
    yield "demo.deb", archives.deb(folder / "demo.deb", in_deb, ".xz")
    shutil.unpack_archive(folder / _WHEEL, folder / "tree", "zip")
    yield "tree", folder / "tree"
    yield "rocblas", folder / "rocblas"


def packages():
    """Each kind of PATH, with every command that reads or writes it."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        kinds = dict(containers(folder))
        for path, content in kinds.items():
            yield path, session({path: content}, *_whole_life(path))
        for path in (_WHEEL, "asker.so"):
            yield f"{path} in words", session({path: kinds[path]}, *_whole_life(path), json=False)
        for suffix in archives.COMPRESSORS:
            deb = archives.deb(folder / "other.deb", [("./usr/k.hipfb", kinds["k.hipfb"])], suffix)
            lines = "add-target a.deb gfx1031 -o out", "verify out", "restore out"
            yield f"deb of tar{suffix}", session({"a.deb": deb}, *lines)
        for path, content in kinds.items():
            whole = content if isinstance(content, bytes) else content.is_file() and content.read_bytes()
            lines = f"inspect {path}", f"add-target {path} gfx1031", f"verify {path}"
            if whole:
                yield f"half of {path}", session({path: whole[: len(whole) // 2]}, *lines)

        several = {f"in/{path}": kinds[path] for path in (_WHEEL, "demo.deb", "lib.so")}
        lines = (
            "batch in gfx1031 -o out -j1",
            "batch in gfx1031 -o out -j1",
            "batch in gfx1250 -o refused -j1",
        )
        yield "batch", session(several, *lines)
        lines = f"add-target in/{_WHEEL} gfx1031 -w out --local-version more", "verify out", "restore out"
        yield "elsewhere", session(several, *lines, "add-target in gfx1031 --exclude *.deb -o copy")
        settings = b'[tool.fatpack]\ntargets = ["RX 6700 XT"]\nprune = true\nmax-size = "1MB"\n'
        lines = "check k", "apply k", "check k --max-size 10", "apply k --config none.toml"
        yield "settings", session({"k": kinds["k.hipfb"], "pyproject.toml": settings}, *lines)
        lines = "add-target lib.so gfx1031", "!strip lib.so", "verify lib.so", "restore lib.so"
        yield "stripped", session({"lib.so": kinds["lib.so"]}, *lines)
        lines = "shelter rocblas stash", "shelter rocblas stash --back"
        yield "shelter", session({"rocblas": kinds["rocblas"]}, *lines)
        lines = "add-target k.co gfx1031", "add-target k.co gfx1100 -o k.hipfb", "verify k.hipfb"
        yield "code object", session({"k.co": snippet.build("gfx1030", "s_nop 0")}, *lines)


def compilers():
    """What is recompiled: bitcode, SPIR-V and PTX."""
    for compiler in hip_builds.COMPILERS:
        library = hip_builds.build(compiler, "gfx1030", *hip_builds.EMBED_ALL)
        yield (
            f"bitcode of {compiler}",
            session({"lib.so": library}, *_round_trip("lib.so", "gfx906,gfx1201")),
        )
    unit = hip_builds.build("clang", "gfx1030", "-c", "-fgpu-rdc", source=hip_builds.HERE / "callee.hip")
    yield "unlinked bitcode", session({"k.o": unit}, *_round_trip("k.o", "gfx1100"))
    portable = hip_builds.HERE / "portable.hip"
    spirv = hip_builds.build("clang", "amdgcnspirv", "-use-spirv-backend", "-DEXTRA=", source=portable)
    tools = {
        "PATH": f"{judges.spirv_translator().parent}:{os.defpath}",
        "HIP_DEVICE_LIB_PATH": str(judges.device_libraries()),
    }
    lines = _round_trip("lib.so", "gfx1100", "--allow experimental --method recompile")
    yield "SPIR-V", session({"lib.so": spirv}, *lines, **tools)
    files = {"k.ptx": SQUARES.encode(), "mma.ptx": (HEADER + kernel(WGMMA)).encode()}
    lines = (
        "add-target k.ptx gfx1100,gfx90a -o k.hipfb",
        "verify k.hipfb",
        "add-target k.ptx sm_90 -o k.fatbin",
    )
    yield "PTX", session(files, *lines, "add-target mma.ptx gfx1100 -o mma.hipfb")
    for name in ("library.so", "k.a"):
        built = cuda_builds.build(75, *cuda_builds.PLAIN, name=name)
        lines = (
            f"add-target {name} gfx1100 -o k.hipfb",
            f"compress {name} -o small",
            f"prune {name} -arch sm_75 -o few",
        )
        yield f"CUDA {name}", session({name: built}, *_round_trip(name, "sm_90"), *lines)


def libraries():
    """Real packages, whole."""
    for package, pattern, gpus in [
        ("librocrand1", None, "gfx1031,gfx1100"),
        ("gafime-rocm", None, "gfx1010,gfx1034"),
        ("jax-rocm10-plugin", None, "gfx803"),
        ("bitsandbytes", "*rocm64.so", "gfx1010,gfx1103"),
        ("sglang-kernel-rdna3", "common_ops*.so", "gfx1200"),
        ("hip-quant", "hip_quantize.dll", "gfx1151"),
        ("torchvision", "_C_stable.so", "sm_121"),
        ("nvidia-cuda-runtime-cu12", "libcudadevrt.a", "sm_110"),
    ]:
        path = corpus.file(package, pattern) if pattern else corpus.archive(package)
        lines = *_round_trip(path.name, gpus, "--allow partial"), f"compress {path.name} --level 1 -o small"
        yield package, session({path.name: path}, *lines)
