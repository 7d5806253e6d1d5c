"""Facts about decoded code. Nothing here changes it."""
