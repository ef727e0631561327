"""One module for each protocol. None of them scores audio or sends results."""
