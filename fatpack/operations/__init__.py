"""One module a command. Each returns a report and prints nothing."""
