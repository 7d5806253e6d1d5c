"""What the commands take and return."""
