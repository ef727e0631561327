"""`streamguard serve`: calls in, over the protocols they arrive in; verdicts and alerts out."""
