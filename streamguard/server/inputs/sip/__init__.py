"""A SIPREC recording server (RFC 7866), which also listens to plain SIP calls."""
