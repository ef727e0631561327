"""TCP connections that are read several packets at a time."""

import asyncio

GATHER_S = 0.08


def let_gather(transport: asyncio.BaseTransport | None) -> None:
    """Leave the next packets with the system for a moment. Waking costs more than reading."""
    if not isinstance(transport, asyncio.ReadTransport) or transport.is_closing():
        return
    if transport.is_reading():
        transport.pause_reading()
        asyncio.get_running_loop().call_later(GATHER_S, _resume, transport)


def _resume(transport: asyncio.ReadTransport) -> None:
    if not transport.is_closing():
        transport.resume_reading()
