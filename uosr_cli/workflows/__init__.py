"""One module per job. Each takes arrays or paths and returns a value."""
