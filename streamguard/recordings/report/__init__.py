"""HTML reports, for readers who know nothing of the field."""
