"""Every opcode of a GPU, in many forms, translated and compared with its source."""
