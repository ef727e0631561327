"""Turning a network's logits into scores and thresholds."""
