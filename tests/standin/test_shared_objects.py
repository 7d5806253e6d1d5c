"""What is built for which imports, and that it is a proper library."""

import os
import re
import sys

import pytest

from fatpack.recompile import standin
from fatpack.recompile.standin import Import
from tests.equipment import judges

NEEDED = ["libcudart.so.13", "libcublas.so.13", "libcublasLt.so.13", "libcuda.so.1"]


@pytest.mark.parametrize(
    ("name", "has_one"),
    [
        ("libcudart.so.12", True),
        ("libcudart-9335f6a2.so.12.4.127", True),
        ("libcudart.faf08d9a.so.13", True),
        ("libcublasLt.so.13", True),
        ("libcuda.so.1", True),
        ("libcudart.so.11.0", False),
        ("libcudart.so.14", False),
        ("libcufft.so.12", False),
        ("libcudart_helpers.so.12", False),
    ],
)
def test_which_libraries_have_a_stand_in(name, has_one):
    assert standin.stands_in_for(name) == has_one


def test_an_import_belongs_to_the_library_of_its_version_or_else_of_its_prefix():
    imports = [
        Import("cudaMalloc", "libcudart.so.13"),
        Import("cudaCreateTextureObject", "libcudart.so.13"),
        Import("cudaGetDeviceProperties_v2", "libcudart.so.13"),
        Import("cudaHelperOfOurs", "libours.so.1"),
        Import("cuMemCreate"),
        Import("cuModuleLoad"),
        Import("cufftPlan1d"),
        Import("cublasLtMatrixTransform"),
        Import("__cudaRegisterLinkedBinary_1234_file_cu"),
        Import("malloc", "GLIBC_2.2.5"),
    ]
    lacking = [
        "cuModuleLoad",
        "cublasLtMatrixTransform",
        "cudaCreateTextureObject",
        "cudaGetDeviceProperties_v2",
    ]
    assert standin.lacking(NEEDED, imports) == lacking
    assert standin.owned(NEEDED, imports) == sorted([*lacking, "cudaMalloc", "cuMemCreate"])
    assert standin.owned(["libcublas.so.13", "libc.so.6"], imports) == []


@pytest.mark.parametrize("needed", NEEDED)
def test_it_is_a_proper_shared_object(needed, tmp_path):
    built = standin.build(75, [needed], [])[needed]
    path = tmp_path / built.name
    path.write_bytes(built.content)
    assert judges.run("eu-elflint", "--strict", path) == "No errors\n"
    listing = judges.run("readelf", "-lsdW", "--debug-dump=frames", path)
    assert f"Library soname: [{built.name}]" in listing and "TEXTREL" not in listing
    assert re.search(r"GNU_STACK .* RW ", listing) and "GNU_RELRO" in listing and " RWE " not in listing
    functions = {int(it, 16) for it in re.findall(r": (\w{16}) +\d+ FUNC", listing)}
    assert functions == {int(it, 16) for it in re.findall(r"FDE cie=\w+ pc=(\w+)", listing)}
    index = judges.run("eu-readelf", "--debug-dump=frames", path)
    assert functions == {int(it, 16) for it in re.findall(r"\(offset: +0x(\w+)\) -> ", index)}


def test_the_name_follows_the_content_alone():
    def name(capability=75, imports=(), **options):
        return standin.build(capability, ["libcuda.so.1"], imports, **options)["libcuda.so.1"].name

    others = [
        name(80),
        name(imports=[Import("cuModuleLoad")]),
        name(prefix="a_"),
        name(failing=["cufftPlan1d"]),
    ]
    assert len({name(), *others}) == 5 and name(imports=[Import("cuInit")]) == name()


def test_every_process_builds_the_same_bytes():
    program = f"from fatpack.recompile import standin; print(standin.build(75, {NEEDED}, []))"
    found = judges.run(sys.executable, "-c", program, env=os.environ | {"PYTHONHASHSEED": "1"})
    assert found == f"{standin.build(75, NEEDED, [])}\n"
