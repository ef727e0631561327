"""Scanning recordings: channels, segments, archives and reports."""
