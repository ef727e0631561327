"""`streamguard evaluate`: how well scores separate fakes from genuine speech."""
