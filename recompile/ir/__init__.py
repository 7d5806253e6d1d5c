"""LLVM IR for one AMD GPU, made fit for another."""
