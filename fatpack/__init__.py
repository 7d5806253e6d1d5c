"""Add GPU targets to shipped binaries."""
