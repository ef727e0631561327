"""The steps of a network that torch does slowly."""
