"""Rules that turn one instruction into others."""
