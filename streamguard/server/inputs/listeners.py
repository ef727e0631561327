"""Every way in for a call: listeners on ports of their own, and WebSocket routes."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import NamedTuple

from streamguard.server.calls import Switchboard
from streamguard.server.inputs.audiosocket import AudioSocketServer
from streamguard.server.inputs.dialogue import Dialogue
from streamguard.server.inputs.genesys import Genesys
from streamguard.server.inputs.media_streams import Telnyx, Twilio
from streamguard.server.inputs.plain import Plain
from streamguard.server.inputs.rtp import RtpServer
from streamguard.server.inputs.settings import Address, InputSettings

UDP_BUFFER_BYTES = 4 << 20
BACKLOG = 512


class Listener(NamedTuple):
    """`start` listens for the length of an `async with`, and gives the address as bound."""

    start: Callable[[Address, Switchboard, InputSettings], AbstractAsyncContextManager[Address]]
    scheme: str


@asynccontextmanager
async def _audiosocket(
    address: Address, board: Switchboard, config: InputSettings
) -> AsyncIterator[Address]:
    calls = AudioSocketServer(board, config)
    server = await asyncio.start_server(calls.handle, *address, backlog=BACKLOG)
    try:
        yield Address(*server.sockets[0].getsockname()[:2])
    finally:
        server.close()
        await calls.close()


@asynccontextmanager
async def _rtp(
    address: Address, board: Switchboard, config: InputSettings
) -> AsyncIterator[Address]:
    loop = asyncio.get_running_loop()
    transport, calls = await loop.create_datagram_endpoint(
        lambda: RtpServer(board, config), address
    )
    with suppress(OSError):  # the system may cap it
        transport.get_extra_info("socket").setsockopt(
            socket.SOL_SOCKET, socket.SO_RCVBUF, UDP_BUFFER_BYTES
        )
    try:
        yield Address(*transport.get_extra_info("sockname")[:2])
    finally:
        transport.close()
        await calls.close()


# By the setting that holds the address.
LISTENERS = {"audiosocket": Listener(_audiosocket, "tcp"), "rtp": Listener(_rtp, "udp")}
# By route.
DIALOGUES: dict[str, type[Dialogue]] = {
    "stream": Plain,
    "twilio": Twilio,
    "telnyx": Telnyx,
    "genesys": Genesys,
}
