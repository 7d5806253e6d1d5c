"""Run jobs: on every core, with LLVM in child processes, and through a cache."""
