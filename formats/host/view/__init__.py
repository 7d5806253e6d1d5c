"""The host view: code in a library that shows it its donor's name, on a GPU that was added to it."""
