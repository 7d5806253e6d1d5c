"""Small PTX modules."""

import numpy as np

from fatpack import emulator
from tests.equipment.ptx import compile_ptx

HEADER = ".version 8.0\n.target sm_80\n.address_size 64\n"
WGMMA = "wgmma.fence.sync.aligned;"  # It has no translation.


def kernel(body, name="k", directives=""):
    """The body leaves a result in %r1, which each thread stores. %r0 is the thread."""
    return f""".visible .entry {name}(.param .u64 out) {directives}
{{
    .reg .b32 %r<9>; .reg .b64 %rd<9>; .reg .pred %p<3>;
    mov.u32 %r0, %tid.x;
    {body}
    ld.param.u64 %rd0, [out];
    mad.wide.u32 %rd0, %r0, 4, %rd0;
    st.global.u32 [%rd0], %r1;
}}
"""


SQUARES = HEADER + kernel("mul.lo.u32 %r1, %r0, %r0;")


def results(image, name="k", threads=4):
    module = emulator.load(image)
    out = module.memory.allocate(np.zeros(threads, np.uint32))
    emulator.launch(module.kernel(name), 1, threads, [out])
    return module.memory.array(out, np.uint32).tolist()


def computed(text):
    return results(compile_ptx(text).image)
