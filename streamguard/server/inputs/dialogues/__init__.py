"""The protocols that run over a WebSocket."""
