"""Facts about the hardware: opcodes, operands, registers, waits and generations."""
