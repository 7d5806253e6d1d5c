"""Steps that change one decoded function."""
