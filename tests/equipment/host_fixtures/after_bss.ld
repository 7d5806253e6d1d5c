/* As in onnxruntime: the fat binary ends the last, writable segment. */
SECTIONS {
    .hipFatBinSegment : ALIGN(8) { *(.hipFatBinSegment) }
    .hip_fatbin : ALIGN(4096) { *(.hip_fatbin) }
} INSERT AFTER .bss;
