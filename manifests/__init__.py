"""The record of changes that travels inside a rewritten file."""
