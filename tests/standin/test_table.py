"""The table's facts are those of NVIDIA's and AMD's headers."""

import functools
import re

import pytest

from fatpack.recompile.standin.table import Constant, Field, table
from tests.equipment import judges
from tests.equipment.cuda_programs import headers, toolkit

of_cuda = functools.cache(headers.of_cuda)


@pytest.mark.parametrize("release", toolkit.RELEASES)
def test_numbers_layouts_and_signatures_are_nvidias(release):
    assert headers.faults_against_cuda(of_cuda(release), release) == []


@pytest.mark.slow
def test_numbers_layouts_and_calls_are_amds():
    assert headers.faults_against_hip(headers.of_hip(headers.hip_6_folder())) == []


def test_a_wrong_number_offset_or_parameter_is_found(monkeypatch):
    monkeypatch.setitem(table().named, "cudaMemcpyDefault", Constant(5))
    monkeypatch.setitem(table().records["cudaFuncAttributes"].fields, "numRegs", Field(32, 4))
    monkeypatch.setitem(table().libraries["cudart"].functions, "cudaMalloc", "ptr int")
    assert headers.faults_against_cuda(of_cuda(13), 13) == [
        "cudaMemcpyDefault is 4, not 5",
        "__builtin_offsetof(struct cudaFuncAttributes, numRegs) is 28, not 32",
        "cudaMalloc is i32 (ptr, i64), not i32 (ptr, i32)",
    ]


@pytest.mark.parametrize("release", toolkit.RELEASES)
def test_nvidias_runtime_has_each_function_and_no_other_variant_of_one(release):
    listing = judges.run("llvm-objdump-22", "-T", toolkit.runtime_library(release))
    theirs = set(re.findall(r"\b_*cuda[A-Z]\w+$", listing, re.MULTILINE))
    ours = table().libraries["cudart"].exports(release)
    assert set(ours) == {name for name in theirs if re.sub("_pt(sz|ds)$", "", name) in ours}


@pytest.mark.parametrize("stem", table().libraries)
def test_a_lacking_function_returns_an_error_only_if_it_returns_a_status(stem):
    library = table().libraries[stem]
    results = of_cuda(13).functions(library.owns.replace(".*", r"\w*"))
    others = {
        name
        for name, result in results.items()
        if not re.fullmatch("cudaError_t|CUresult|cublasStatus_t", result)
    }
    lacking = {name for name in others - set(library.exports(13)) if not name.startswith("__cudaRegister")}
    assert results and [name for name in lacking if not re.fullmatch(library.gives_no_status, name)] == []


def test_flags_that_hip_is_told_have_the_same_bits_there():
    told = [it for group in table().flags for it in table().members(group).values() if it.hip_name]
    assert told and all(it.number == it.hip_number for it in told)
