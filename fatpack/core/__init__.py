"""Values that every layer shares: targets, the GPU table and errors."""
