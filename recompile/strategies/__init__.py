"""One module for each method of making an image."""
