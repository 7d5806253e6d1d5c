"""From gfx90a to gfx942, which share their encodings. Another pass sees to cache policy."""

from __future__ import annotations

from fatpack.recompile.amdgpu.rules import grid_barrier
from fatpack.recompile.amdgpu.rules.gfx942 import denormals, matrices, others
from fatpack.recompile.amdgpu.rules.names import renaming

RULES = (
    denormals.FLUSH_DOT_FACTORS,
    denormals.MULTIPLY_THEN_ADD,
    grid_barrier.GCN_BARRIER_IN_MEMORY,
    matrices.CONVERT_MATRIX_PRODUCT,
    others.ARRANGE_DOT_FACTORS,
    others.SCRATCH_WITHOUT_BUFFER,
    others.CHECK_GFX942_REGISTER,
    others.REFUSE_LOADS_INTO_LDS,
)

rename = renaming(
    {
        r"v_mfma_(..2_32x32x)(1(?=f32)|4(?=f16|bf16_1k|i8))(f32|b?f16|i8)(_1k)?": r"v_mfma_\1\2_2b_\3",
        r"v_mfma_(..2_16x16x)(1(?=f32)|4(?=f16|bf16_1k|i8))(f32|b?f16|i8)(_1k)?": r"v_mfma_\1\2_4b_\3",
        r"v_mfma_(..2_4x4x\d)(f32|b?f16|i8)(_1k)?": r"v_mfma_\1_16b_\2",
        r"v_mfma_f64_4x4x4f64": "v_mfma_f64_4x4x4_4b_f64",
        r"v_mfma_i32_32x32x8i8": "v_mfma_i32_32x32x16_i8",
        r"v_mfma_i32_16x16x16i8": "v_mfma_i32_16x16x32_i8",
        r"v_mfma_(f\d\d_\d+x\d+x\d+)(b?f\d\d)(_1k)?": r"v_mfma_\1_\2",
    },
    {
        **grid_barrier.NOT_SET_UP,
        r"image_.*": "gfx942 has no image instructions",
        r"v_mfma_.*bf16": "gfx942 lacks it, and a longer product may round differently",
        r"(global|buffer)_atomic_(add_f32|pk_add_f16)": "gfx90a flushes denormals in it, and gfx942 does not",
        r"s_(buffer_|scratch_)?(store|atomic)_.*|s_scratch_.*|s_dcache_(wb|discard).*": (
            "its writes might not reach gfx942's other dies"
        ),
    },
)
