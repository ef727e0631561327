"""Corpora: building them, listing them and reading their clips."""
