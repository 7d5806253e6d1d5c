"""Direct and indirect calls, and their parameters."""

from tests.equipment.ptx_reference.case import Case, each_row
from tests.equipment.ptx_reference.types import integer, register, width

SECOND = """
.func (.param .{stored} result) second_{name}(.param .{stored} x, .param .{stored} y)
{{ .reg .{register} %v; ld.param.{name} %v, [y]; st.param.{name} [result], %v; ret; }}
"""
FUNCTIONS = """
.func (.param .b32 result) subtract(.param .b32 x, .param .b32 y)
{ .reg .b32 %v<2>; ld.param.b32 %v0, [x]; ld.param.b32 %v1, [y]; sub.u32 %v0, %v0, %v1;
  st.param.b32 [result], %v0; ret; }
.func (.param .b32 result) multiply(.param .b32 x, .param .b32 y)
{ .reg .b32 %v<2>; ld.param.b32 %v0, [x]; ld.param.b32 %v1, [y]; mul.lo.u32 %v0, %v0, %v1;
  st.param.b32 [result], %v0; ret; }
.global .align 8 .u64 operations[2] = {subtract, multiply};
.func (.reg .b32 %sum) in_registers(.reg .b32 %x, .reg .b32 %y)
{ mad.lo.u32 %sum, %x, 3, %y; ret; }
.func (.param .align 16 .b8 result[32]) reverse(.param .align 16 .b8 x[32])
{ .reg .b32 %v<4>; .reg .b64 %x<2>;
  ld.param.v4.b32 {%v0, %v1, %v2, %v3}, [x]; ld.param.v2.b64 {%x0, %x1}, [x+16];
  st.param.v2.b64 [result], {%x1, %x0}; st.param.v4.b32 [result+16], {%v3, %v2, %v1, %v0}; ret; }
.func (.reg .v2 .b16 %ends) ends_of(.reg .v4 .b32 %x)
{ cvt.u16.u32 %ends.x, %x.w; cvt.u16.u32 %ends.y, %x.x; ret; }
.func put(.param .b64 where, .param .b32 what)
{ .reg .b64 %x; .reg .b32 %v<2>; ld.param.b64 %x, [where]; ld.param.b32 %v0, [what];
  mov.u32 %v1, %tid.x; add.u32 %v0, %v0, %v1; st.b32 [%x], %v0; ret; }
"""
RECURSIVE = """
.func (.param .b32 result) digits(.param .b32 x)
{ .reg .b32 %v<3>; .reg .pred %q; .local .b32 kept;
  ld.param.b32 %v0, [x]; mov.b32 %v2, 0; setp.eq.u32 %q, %v0, 0; @%q bra done;
  and.b32 %v1, %v0, 15; st.local.b32 [kept], %v1; shr.u32 %v0, %v0, 4;
  { .param .b32 rest; .param .b32 answer; st.param.b32 [rest], %v0; call (answer), digits, (rest);
    ld.param.b32 %v2, [answer]; }
  ld.local.b32 %v1, [kept]; mad.lo.u32 %v2, %v2, %v2, %v1;
done: st.param.b32 [result], %v2; ret; }
"""
TWO_WORDS = """
.param .b32 x; .param .b32 y; .param .b32 answer; st.param.b32 [x], %a; st.param.b32 [y], %b;
{call} ld.param.b32 %d0, [answer];
"""
PROTOTYPE = "$shape: .callprototype (.param .b32 _) _ (.param .b32 _, .param .b32 _);"
CHOOSE = "mov.u64 %w0, subtract; mov.u64 %w1, multiply; selp.b64 %w0, %w1, %w0, %c;"
LOOK_UP = "mov.u64 %w0, operations; @%c add.u64 %w0, %w0, 8; ld.global.u64 %w0, [%w0];"
STRUCTURE = """
.param .align 16 .b8 x[32]; .param .align 16 .b8 answer[32];
st.param.b32 [x], %a; st.param.b32 [x+4], %b; st.param.v2.b32 [x+8], {1, 2};
st.param.b64 [x+16], 3; mov.b64 %w0, {%a, %b}; st.param.b64 [x+24], %w0;
call.uni (answer), reverse, (x);
ld.param.b64 %d0, [answer]; ld.param.b64 %d1, [answer+8]; ld.param.b64 %d2, [answer+16];
ld.param.b64 %d3, [answer+24];
"""
THROUGH_A_POINTER = """
.local .b32 $word; .param .b64 where; .param .b32 what; mov.u64 %w0, $word; cvta.local.u64 %w0, %w0;
st.param.b64 [where], %w0; st.param.b32 [what], %a; call.uni put, (where, what);
ld.local.b32 %d0, [$word]; sub.u32 %d0, %d0, %thread;
"""


def _case(name, form, body, meaning, outputs=("b32",), declarations=FUNCTIONS):
    inputs = ("b32", "b32", "pred")
    return Case(name, (form,), body, inputs, outputs, each_row(meaning), 128, declarations)


def _passing(name):
    stored, kind = f"b{max(width(name), 32)}", register(name)
    body = f""".param .{stored} x; .param .{stored} y; .param .{stored} answer;
        st.param.{name} [x], %a; st.param.{name} [y], %b;
        call.uni (answer), second_{name}, (x, y); ld.param.{name} %d0, [answer];"""
    function = SECOND.format(name=name, stored=stored, register=kind)
    forms, expect = (f"st.param.{name}", "call.uni"), each_row(lambda a, b: integer(name, b))
    return Case(f"passing {name}", forms, body, (kind,) * 2, (kind,), expect, 128, function)


def _digits(a):
    return _digits(a >> 4) ** 2 % 2**32 + a % 16 if a else 0


def _chosen(a, b, c):
    return a * b if c else a - b


def cases():
    yield from map(_passing, ("b8", "s8", "b16", "s16", "b32", "u32", "f32", "b64", "u64", "f64"))
    either = """@%c bra $other; {} bra $done; $other: {} $done:""".format(
        *(
            f"{{ {TWO_WORDS.format(call=f'call (answer), {name}, (x, y);')} }}"
            for name in ("subtract", "multiply")
        )
    )
    yield _case("divergent calls", "call", either, _chosen)
    for name, target, shape in (
        ("a chosen pointer", CHOOSE, PROTOTYPE),
        ("a table of pointers", LOOK_UP, PROTOTYPE),
        ("a list of targets", CHOOSE, "$shape: .calltargets subtract, multiply;"),
    ):
        call = TWO_WORDS.format(call=f"{shape} call (answer), %w0, (x, y), $shape;")
        yield _case(f"a call through {name}", "call", f"{target} {call}", _chosen)
    body = "mov.b32 %d0, 5; @%c call (%d0), in_registers, (%a, %b); call.uni (%d1), in_registers, (%b, 7);"
    yield _case(
        "register parameters", "call", body, lambda a, b, c: (3 * a + b if c else 5, 3 * b + 7), ("b32",) * 2
    )
    yield _case(
        "a structure",
        "call.uni",
        STRUCTURE,
        lambda a, b, c: (b << 32 | a, 3, 1 << 32 | 2, a << 32 | b),
        ("b64",) * 4,
    )
    body = """.reg .v4 .b32 %four; .reg .v2 .b16 %two; mov.v4.b32 %four, {%a, 1, 2, %b};
        call.uni (%two), ends_of, (%four); mov.b32 %d0, {%two.x, %two.y};"""
    yield _case("vector parameters", "call.uni", body, lambda a, b, c: a % 65536 << 16 | b % 65536)
    yield _case("a pointer to the caller's local", "call.uni", THROUGH_A_POINTER, lambda a, b, c: a)
    body = TWO_WORDS.format(call="call.uni (answer), digits, (x);").replace(" st.param.b32 [y], %b;", "")
    yield _case("recursion", "call.uni", body, lambda a, b, c: _digits(a), declarations=RECURSIVE)
