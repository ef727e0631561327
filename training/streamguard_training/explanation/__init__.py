"""`streamguard explain`: what a network attends to, checked against what changes its score."""
