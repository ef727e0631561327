"""One network to a file."""
