"""Decisions about what to add, as values. Nothing here builds or writes."""
