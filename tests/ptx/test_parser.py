"""PTX as people write it is read, and what is not PTX is reported by line and column."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fatpack.core.errors import InputError, RefusedError
from fatpack.recompile.ptx.constants import constant
from fatpack.recompile.ptx.errors import MalformedError
from fatpack.recompile.ptx.parser import parse
from fatpack.recompile.ptx.tokens import MOST_NESTING, Tokens
from fatpack.recompile.strategies import port_ptx
from tests.equipment import judges
from tests.equipment.command import problems, report
from tests.equipment.ptx import compile_ptx
from tests.ptx.samples import HEADER, SQUARES, computed, kernel

RICH = (
    HEADER
    + """.file 1 "a.cu", 0, 0
.const .align 4 .u32 table[2][2] = {{1, 2}, {3, 0x4}};
.global .u64 where = generic(table) + 8;
.func (.param .b32 r) twice(.param .b32 x) {
    .reg .b32 t; ld.param.b32 t, [x]; add.s32 t, t, t; st.param.b32 [r], t; ret; }
"""
    + kernel(
        """.loc 1 2 3, function_name $L__info, inlined_at 1 4 5
    ld.global.u64 %rd1, [where]; ld.u32 %r2, [%rd1+-4];
    { .param .b32 a; .param .b32 b; st.param.b32 [a], %r2; call.uni (b), twice, (a); ld.param.b32 %r1, [b]; }
    .reg .v2 .b32 %v; mov.b32 %v.y, 0f00000001; .pragma "nounroll";
again: setp.lt.and.u32 %p1|%p2, %r1, 3 * (1 << 2), 1; @!%p1 bra done; add.u32 %r1, %r1, %v.y; bra again;
done: add.u32 %r1, %r1, %r0;"""
    )
    + ".section .debug_str { $L__info: .b8 95,90,0 }\n"
)
WORDS = Tokens(RICH).all[:-2]
BLANKS = st.sampled_from([" ", "\t", "\r\n", " // x; }\n", "/* ; \n */"])


def test_a_module_with_most_of_the_syntax():
    assert computed(RICH) == [12, 13, 14, 15]


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + SQUARES.encode(),
        SQUARES.replace("\n", "\r\n").encode(),
        SQUARES.encode() + b"// \xe9\0\0",
    ],
    ids=["byte order mark", "CRLF", "Latin-1 and NULs"],
)
def test_text_as_it_is_saved(saved):
    assert computed(saved) == [0, 1, 4, 9]


@settings(max_examples=30)
@given(st.randoms(), st.lists(BLANKS, min_size=1, max_size=4))
def test_spacing_and_comments_change_nothing(random, blanks):
    text = "".join(word + random.choice(blanks) for word in WORDS)
    assert repr(parse(Tokens(text))) == repr(parse(Tokens(RICH)))


@settings(max_examples=250, deadline=None)
@given(
    st.lists(
        st.tuples(st.integers(0, len(WORDS) - 1), st.sampled_from(["", *WORDS]) | st.text(max_size=3)),
        min_size=1,
        max_size=2,
    )
)
def test_a_damaged_module_is_compiled_refused_or_reported_by_place(edits):
    words = list(WORDS)
    for at, word in edits:
        words[at] = word
    try:
        compile_ptx("\n".join(words).encode(errors="replace"))
    except InputError as error:
        assert re.match(r"k\.ptx: line \d+, column \d+: ", error.message)
    except RefusedError as error:
        assert error.code == "untranslatable", error.message


@given(st.text() | st.lists(st.sampled_from(WORDS), max_size=30).map(" ".join))
def test_the_parser_takes_any_text(text):
    tokens = Tokens(HEADER + text)
    try:
        parse(tokens)
    except MalformedError as error:
        assert 3 <= tokens.place(error.at)[0] <= 4 + text.count("\n")


OPERATORS = st.sampled_from([*"+-*&|^<", ">=", "==", "!=", "&&", "||"])
EXPRESSIONS = st.recursive(
    st.sampled_from(
        ["0", "1", "7", "010", "0b101", "0x7fffffffffffffff", "0xffffffffffffffff", "3U", "WARP_SZ"]
    ),
    lambda inner: st.one_of(
        st.builds("{} {} {}".format, inner, OPERATORS, inner),
        st.builds(
            "(({}) {} {})".format, inner, st.sampled_from(["<<", ">>", "/", "%"]), st.sampled_from("137")
        ),
        st.builds("{}({})".format, st.sampled_from(["-", "~", "!", "(.s64)", "(.u64)"]), inner),
        st.builds("({} ? {} : {})".format, inner, inner, inner),
    ),
    max_leaves=6,
)


@settings(max_examples=15, deadline=None)
@given(st.lists(EXPRESSIONS, min_size=20, max_size=20))
def test_constant_expressions_agree_with_ptxas(tmp_path_factory, expressions):
    folder = tmp_path_factory.mktemp("constants")
    (folder / "k.ptx").write_text(f"{HEADER}.visible .global .u64 x[] = {{{', '.join(expressions)}, 1}};")
    judges.run("ptxas", "-arch=sm_80", folder / "k.ptx", "-o", folder / "k.cubin")
    judges.run(
        "llvm-objcopy-22", f"--dump-section=.nv.global.init={folder}/x", folder / "k.cubin", folder / "copy"
    )
    expected = memoryview((folder / "x").read_bytes()).cast("Q").tolist()
    assert [(it, constant(Tokens(it)) % 2**64) for it in expressions] == list(
        zip(expressions, expected, strict=False)
    )


@pytest.mark.parametrize(
    ("statement", "culprit", "reason"),
    [
        ("add.u32 %r1, %r0 %r0;", "%r0;", "expected `,` or `;`"),
        ("add.u32 %r1, %r0;", "add", "2 operands"),
        ("add.u32 %r1, %r0, %r9;", "add", "%r9 is not declared"),
        ("add.u64 %r1, %rd1, %rd1;", "add", "32 bits cannot take"),
        ("bra nowhere;", "bra", "nowhere is no label"),
        ("mov.u32 %r1, 99999999999999999999;", "999", "more than 64 bits"),
        ("mov.u32 %r1, 1; /* open", "/*", "never closed"),
        ("mov.u32 %r1, é;", "é", "expected a value"),
        (".local .b8 x[1 << 31];", "1 <<", "from 0 to"),
        (".local .align 3 .b8 x;", ".b8", "power of two"),
        ("x: x: ret;", "x: ret", "defined twice"),
        ("{" * MOST_NESTING + "ret;", "{ret", "nested more than 64"),
        ("mov.u32 %r1, " + "-" * (MOST_NESTING + 1) + "7;", "7;", "nested more than 64"),
    ],
)
def test_malformed_ptx_is_reported_with_its_line_and_column(statement, culprit, reason):
    with pytest.raises(InputError, match=f"line 8, column {5 + statement.index(culprit)}: .*{reason}"):
        compile_ptx(HEADER + kernel(statement))


def test_malformed_ptx_exits_4(tmp_path):
    (tmp_path / "k.ptx").write_text(HEADER + kernel("mov.u32 %r1, é;"), "utf-8")
    result = report("add-target", tmp_path / "k.ptx", "gfx1100", "-o", tmp_path / "out", exit_code=4)
    assert "line 8, column 18: expected a value" in problems(result)["malformed-ptx"]


def test_a_module_has_a_largest_size(monkeypatch):
    monkeypatch.setattr(port_ptx, "LARGEST_MODULE", len(SQUARES) - 1)
    with pytest.raises(InputError, match="MiB at most"):
        compile_ptx(SQUARES)


def test_a_few_lines_cannot_ask_for_an_image_of_any_size():
    with pytest.raises(InputError, match="line 5, column 13: the initialised variables"):
        compile_ptx(HEADER + ".global .b8 a[1 << 30] = {1};\n.global .b8 b[1] = {1};")
