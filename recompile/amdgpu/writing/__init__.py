"""From translated functions back to a code object."""
