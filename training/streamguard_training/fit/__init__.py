"""Training a network's weights."""
