"""Results as events and as text."""
