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


def test_a_definition_has_the_linkage_of_its_declaration():
    weak = DECLARED.replace(".extern", ".weak") + adding(1, "")
    assert results(linked(weak + kernel(CALL), adding(2)), threads=1) == [2]


def test_a_function_may_be_declared_where_it_is_called():
    assert results(linked(kernel(DECLARED + CALL), adding(2)), threads=1) == [2]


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


def test_all_modules_find_dynamic_shared_memory_at_one_aligned_address():
    other = ".extern .shared .align 16 .b8 wide[];" + adding("0").replace("%x, 0", "wide, 0")
    body = """.shared .u32 own; st.shared.u32 [own], %r0; mov.u32 %r2, narrow;
        call (%r1), f, (%r0); mad.lo.u32 %r1, %r1, 100, %r2;"""
    user = DECLARED + ".extern .shared .align 4 .b8 narrow[];" + kernel(body)
    assert results(linked(user, other), threads=1) == [1616]


@pytest.mark.parametrize("bits, constant", [(32, "2.5"), (64, "0f40200000")])
def test_a_constant_argument_takes_the_width_of_its_parameter(bits, constant):
    twice = f""".visible .func (.reg .b32 %y) f(.reg .f{bits} %x)
        {{ add.f{bits} %x, %x, %x; cvt.rni.u32.f{bits} %y, %x; }}"""
    assert results(linked(twice + kernel(f"call (%r1), f, ({constant});")), threads=1) == [5]
