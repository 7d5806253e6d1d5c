"""Small installations of hipBLASLt, with the names of real ones and tables of their form."""

import zlib

import msgspec

from tests.equipment import bundles, snippet, views

FOLDER, LIBRARY = "lib/hipblaslt/library", "lib/libhipblaslt.so.1"
# Until ROCm 7.2 one folder has all files. Later each GPU has a folder, and its tables are compressed.
LAYOUTS = ("flat", "by GPU")
SHARD = "TensileLibrary_HH_HH_HA_Bias_SAV_UA_Type_HH_HPA_Contraction_l_Ailk_Bljk_Cijk_Dijk"


def install(root, layout="flat", gpus=("gfx1102",), *options, own_code=(), cards=()):
    """The library has a fat binary only for `own_code`. `cards` are what else the masters ask of a GPU."""
    (root / FOLDER).mkdir(parents=True)
    code = {"bundle": bundles.small_bundle(*own_code)} if own_code else {}
    views.build(root / LIBRARY, "-shared", "-DHIPBLASLT", *["-DNO_BUNDLE"] * (not code), *options, **code)
    for gpu in gpus:
        for name in opened(layout, gpu):
            path = root / FOLDER / name
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(_content(path.name, gpu, gpus, cards))
    return root / FOLDER


def opened(layout, name):
    """By a hipBLASLt that takes its GPU for `name`."""
    own = {f"TensileLibrary_lazy_{name}.dat", f"{SHARD}_{name}.dat", f"{SHARD}_{name}.co"}
    own |= {f"Kernels.so-000-{name}.hsaco", f"extop_{name}.co"}
    others = (
        "TensileLiteLibrary_lazy{}_Mapping.dat",
        "hipblasltExtOpLibrary{}.dat",
        "hipblasltTransform{}.hsaco",
    )
    if layout == "flat":
        return own | {it.format("") for it in others}
    files = own | {it.format(f"_{name}") for it in others}
    return {f"{name}/{it}{'.zlib' * it.endswith('.dat')}" for it in files}


def name_seen(root, gpu):
    return views.output(gpu, f"{root / LIBRARY}:report")[0].split("|")[0]


def _content(name, gpu, gpus, cards):
    if name == "hipblasltTransform.hsaco":
        return bundles.small_bundle(*gpus)
    if name.endswith("co"):
        return snippet.build(gpu, "s_nop 0")
    table = {}
    if name.startswith("TensileLibrary_lazy"):
        test = {"type": "And", "value": [{"type": "Processor", "value": gpu}, *cards]}
        shard = {"type": "Placeholder", "value": f"{SHARD}_{gpu}"}
        rows = [{"predicate": {"type": "AMDGPU", "value": test}, "library": shard}]
        table = {"solutions": [], "library": {"type": "Hardware", "rows": rows}}
    content = msgspec.msgpack.encode(table)
    return zlib.compress(content) if name.endswith(".zlib") else content
