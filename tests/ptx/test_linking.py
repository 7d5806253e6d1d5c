"""Modules that were compiled in parts become one code object."""

import pytest

from fatpack import emulator
from fatpack.core.errors import InputError, RefusedError
from fatpack.formats.device import ptx
from tests.equipment.ptx import compile_ptx
from tests.ptx.samples import HEADER, kernel, results

DECLARED = ".extern .func (.reg .b32 %y) f(.reg .b32 %x);\n"
CALL = "call (%r1), f, (%r0);"


def linked(*modules):
    return compile_ptx(ptx.joined((HEADER + it).encode() + b"\0\0" for it in modules)).image


def adding(amount, linkage=".visible"):
    return f"{linkage} .func (.reg .b32 %y) f(.reg .b32 %x) {{ add.u32 %y, %x, {amount}; ret; }}\n"


def test_a_function_and_a_variable_come_from_other_modules():
    user = (
        DECLARED + ".extern .const .u32 c;\n" + kernel(CALL + "ld.const.u32 %r2, [c]; add.u32 %r1, %r1, %r2;")
    )
    assert results(linked(adding(10), user, ".visible .const .u32 c = 100;")) == [110, 111, 112, 113]


def test_each_module_keeps_its_own_private_names():
    def module(name, amount):
        data = f".global .u32 n = {100 * amount};\n.global .u64 p = generic(n);\n"
        body = CALL + "ld.global.u64 %rd1, [p]; ld.u32 %r2, [%rd1]; add.u32 %r1, %r1, %r2;"
        return data + adding(amount, "") + kernel(body, name)

    image = linked(module("a", 1), module("b", 2), adding(3) + ".visible .global .u32 n = 7;")
    assert (results(image, "a", 1), results(image, "b", 1)) == ([101], [202])


@pytest.mark.parametrize(
    "linkages, wanted", [(".weak .visible", 2), (".visible .weak", 1), (".weak .weak", 1)]
)
def test_a_weak_definition_gives_way_in_its_own_module_too(linkages, wanted):
    first, second = linkages.split()
    image = linked(adding(1, first) + kernel(CALL, "a"), adding(2, second) + kernel(CALL, "b"))
    assert results(image, "a", 1) == results(image, "b", 1) == [wanted]


def test_a_template_that_two_modules_instantiate_is_one_kernel():
    instance = kernel("mov.u32 %r1, 5;").replace(".visible", ".weak")
    assert list(emulator.load(linked(instance, instance)).kernel_names) == ["k"]


def test_a_private_function_serves_no_other_module():
    with pytest.raises(RefusedError, match=r"line 9 of module 2: `call`: f is not defined"):
        linked(adding(1, ""), DECLARED + kernel(CALL))


@pytest.mark.parametrize(
    "first, second, message",
    [
        (adding(1), adding(2), "line 4 of module 2, column 31: f is defined twice"),
        (DECLARED, ".visible .global .u32 f;", "line 4 of module 1, column 30: f is a function here"),
    ],
)
def test_modules_that_contradict_each_other_are_bad_input(first, second, message):
    with pytest.raises(InputError, match=message):
        linked(first, second)


def test_two_private_kernels_of_one_name_are_refused():
    private = kernel("mov.u32 %r1, 5;").replace(".visible", "")
    with pytest.raises(RefusedError, match="each have their own kernel k"):
        linked(private, private)
