"""A plan's new contents, held until they are all written together."""
