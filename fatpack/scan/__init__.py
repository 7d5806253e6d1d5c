"""Open a file and find its fat binaries."""
