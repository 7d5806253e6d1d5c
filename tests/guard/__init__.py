"""Shows that two checkouts give the same bytes, JSON, exit codes and refusals."""
