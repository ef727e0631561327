"""What is computed from each frame's spectrum."""
