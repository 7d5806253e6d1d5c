"""Drawn kernels: seeded HIP programs that put the translator before code that no corpus holds.

    python -m tests.equipment.drawn --count 5000 --seed 1 -j 2
    python -m tests.equipment.drawn --seed 1 --replay 17 --keep DIRECTORY

`cases` draws a build and its destinations, and `grammar` a kernel for it. `building` compiles the kernel for
the GPU and runs it on the CPU. `judging` demands that the CPU, the source and each translation agree.
"""
