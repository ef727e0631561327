"""From blocks to verdicts: the gate, the window, the smoother, streams and their pool."""
