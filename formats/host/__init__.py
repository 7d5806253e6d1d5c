"""Host files that carry fat binaries."""
