"""From NVIDIA's PTX to LLVM IR for an AMD GPU. Meanings are those of the PTX ISA manual."""
