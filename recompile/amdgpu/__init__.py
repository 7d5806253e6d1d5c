"""AMDGPU machine code: decoding, analysis, rewriting and encoding."""
