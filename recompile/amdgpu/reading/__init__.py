"""From a code object to functions, blocks and instructions."""
