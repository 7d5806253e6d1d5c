"""A kernel's `printf` reaches AMD's runtime, and prints what the C library prints."""

import ctypes
import json
import struct
import sys
from pathlib import Path

import pytest

from fatpack.formats.device.code_object import read_code_object
from fatpack.formats.source import Source
from tests.equipment import mock_gpu, ported
from tests.equipment.mock_gpu.emulation import emulate
from tests.equipment.ptx import compile_ptx
from tests.ptx.samples import HEADER

CLIENT = Path(ported.__file__).with_name("module_client.py")
VPRINTF = ".extern .func (.param .b32 count) vprintf(.param .b64 format, .param .b64 arguments);\n"
LONG, LANE = ctypes.c_long, object()
CALLS = [
    ("plain, and 100%% so\n",),
    (
        "%d %f %u %lld %c|%5.2f|%#x %hd %zu\n",
        -1,
        2.5,
        7,
        LONG(-(1 << 40)),
        65,
        3.14159,
        255,
        -2,
        LONG(1 << 33),
    ),
    ("%s|%d|%s|%s|%d\n", "seven77", 1, "eight888", "a long text that fills several packets " * 3, 2),
    ("%12s|%-12s|%.2s|%12.2s|%12.5s|%-12.5s|%.0s|%d\n", *["abc"] * 3, *["abcdefghijk", "abc", "abc", "x"], 3),
    ("%*d|%*s|%.*s|%*.*f|%.*s|%d\n", 6, 42, -11, "ab", 9, "abcdefghijklmnopqrs", 9, 2, 1.005, -1, "whole", 4),
    ("%p %e %G %s %d\n", LONG(0x1234), 1e-300, 1e20, LONG(0), 5),
]


def _text(name, text):
    return f".global .b8 {name}[] = {{{', '.join(map(str, text.encode() + bytes(1)))}}};"


def _printing(format, *arguments):
    """PTX that leaves vprintf's result in %count."""
    lines, offset = [_text("format", format), ".local .align 8 .b8 list[256];"], 0
    for at, value in enumerate(arguments):
        size = 4 if isinstance(value, int) or value is LANE else 8
        offset += -offset % size
        if isinstance(value, str):
            lines += [_text(f"text{at}", value), f"cvta.global.u64 %wide, text{at};"]
            value = "%wide"
        elif isinstance(value, float):
            (value,) = struct.unpack("<q", struct.pack("<d", value))
        value = "%lane" if value is LANE else getattr(value, "value", value)
        lines.append(f"st.local.b{8 * size} [list+{offset}], {value};")
        offset += size
    return f"""{{ {" ".join(lines)} .param .b64 a; .param .b64 b; .param .b32 r;
        cvta.global.u64 %wide, format; st.param.b64 [a], %wide;
        cvta.local.u64 %wide, list; st.param.b64 [b], %wide;
        call (r), vprintf, (a, b); ld.param.b32 %count, [r]; }}"""


def _kernel(name, body):
    return f""".visible .entry {name}() {{ .reg .b64 %wide; .reg .b32 %lane, %count, %t; .reg .pred %p;
        mov.u32 %lane, %tid.x; {body} end: ret; }}"""


def _by_the_c_library(format, *arguments):
    kinds = {str: str.encode, float: ctypes.c_double}
    converted = [kinds.get(type(it), lambda it: it)(it) for it in arguments]
    text = ctypes.create_string_buffer(1024)
    ctypes.CDLL(None).snprintf(text, len(text), format.encode(), *converted)
    return text.value.decode()


FORMATS = "setp.ne.u32 %p, %lane, 5; @%p bra end;" + "".join(_printing(*it) for it in CALLS)
LANES = f"""rem.u32 %t, %lane, 13; setp.ne.u32 %p, %t, 1; @%p bra end;
    {_printing("lane %d %s" + chr(10), LANE, "speaks")} mad.lo.u32 %lane, %lane, 100, %count;
    {_printing("%d" + chr(10), LANE)}"""
# As in printf("50% done"), the format asks for an argument, and the compiler passes no list.
UNLISTED = _printing("stray\n% d").replace("cvta.local.u64 %wide, list;", "mov.u64 %wide, 0;")
SPEAK = _kernel("speak", _printing("called by %d\n", LANE) + UNLISTED).replace(".entry", ".func")
CALLER = """setp.ne.u32 %p, %lane, 2; @%p bra end; call speak;
    ld.global.u64 %wide, [speaker]; any: .callprototype _ (); call %wide, (), any;"""
KERNELS = {"formats": FORMATS, "lanes": LANES, "caller": CALLER}
MODULE = HEADER + VPRINTF + SPEAK + ".global .u64 speaker = speak;"
MODULE += "".join(_kernel(*it) for it in (*KERNELS.items(), ("silent", "")))


@pytest.mark.quick_share(1)
@pytest.mark.parametrize("gpu", ["gfx1100", "gfx1030", "gfx1201", "gfx906", "gfx942"])
def test_the_runtime_prints_what_the_c_library_does(gpu, tmp_path):
    image, launches = tmp_path / "k.co", tmp_path / "launches.json"
    image.write_bytes(compile_ptx(MODULE, gpu).image)
    common = {"bundle": str(image), "arguments": [], "buffer": ""}
    launches.write_text(json.dumps([{**common, "kernel": it} for it in KERNELS]))
    result = mock_gpu.run([sys.executable, CLIENT, launches], gpu, execute=emulate)
    assert result.status == 0, result.stderr
    formats = "".join(_by_the_c_library(*it) for it in CALLS)
    lanes = "lane 1 speaks\nlane 14 speaks\nlane 27 speaks\n102\n1402\n2702\n"
    assert result.stdout == 2 * formats + 2 * lanes + 4 * "called by 2\nstray\n"


def test_only_a_kernel_that_prints_asks_for_the_means():
    code = read_code_object(Source.of_bytes("k.co", compile_ptx(MODULE).image))
    asking = [it.name for it in code.kernel_metadata if b"hidden_hostcall_buffer" in bytes(it.raw_arguments)]
    assert sorted(asking) == sorted(KERNELS)
