"""Bytes to values and back. Nothing here chooses a strategy."""
