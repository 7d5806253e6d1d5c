"""What PTX instructions mean, by NVIDIA's PTX ISA manual, and kernels that try each form.

A form is an opcode with all its modifiers and types, such as `fma.rz.ftz.f32`. Each module of `families`
gives the meaning of some instructions and lists their cases. `kernels` packs cases into a module, and
`judging` runs it on a device and compares. Nothing here shares code with the compiler.

`folding` has ptxas compute the same cases on constants. `provenance.txt` says where each form's expected
values come from. This rewrites it with what ptxas confirms, and what an NVIDIA GPU (sm_90 or newer) does, if
there is one:

    .venv/bin/python -m tests.equipment.ptx_reference.provenance
"""
