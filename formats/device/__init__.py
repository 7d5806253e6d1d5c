"""Images that a GPU runs."""
