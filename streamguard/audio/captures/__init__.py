"""The calls in a packet capture, as sources for a scan."""
