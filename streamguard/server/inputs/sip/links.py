"""The ways back to a SIP client. Nothing is ever sent to a host that a message merely names."""

import asyncio
import socket
from dataclasses import dataclass, replace
from typing import Any

from streamguard.audio.sip.messages import Message
from streamguard.server.inputs.settings import Address

USUAL_PORT = 5060
MOST_UNSENT_BYTES = 1 << 20


@dataclass(frozen=True, slots=True)
class UdpLink:
    transport: asyncio.DatagramTransport
    peer: tuple[Any, ...]
    name = "UDP"
    is_open = True

    def send(self, data: bytes) -> None:
        self.transport.sendto(data, self.peer)

    def back_from(self, request: Message) -> UdpLink:
        """Some controllers send from one port and listen on another, which their Via names."""
        via = request.sip.via[0]
        port = self.peer[1] if "rport" in via.params else via.port or USUAL_PORT
        return (
            replace(self, peer=(self.peer[0], port, *self.peer[2:])) if 0 < port < 2**16 else self
        )

    def local(self) -> Address:
        """Where the client reaches us, even if we listen on every interface."""
        own = self.transport.get_extra_info("socket")
        host, port = own.getsockname()[:2]
        if host in ("0.0.0.0", "::"):
            with socket.socket(own.family, socket.SOCK_DGRAM) as route:
                route.connect(self.peer)  # which sends nothing
                host = route.getsockname()[0]
        return Address(host, port)


class StreamLink:
    def __init__(self, writer: asyncio.StreamWriter) -> None:
        self.peer: tuple[Any, ...] = writer.get_extra_info("peername") or ("", 0)
        self.name = "TLS" if writer.get_extra_info("ssl_object") else "TCP"
        self._writer = writer
        self._local = Address(*writer.get_extra_info("sockname")[:2])

    @property
    def is_open(self) -> bool:
        return not self._writer.is_closing()

    def send(self, data: bytes) -> None:
        if self._writer.transport.get_write_buffer_size() > MOST_UNSENT_BYTES:
            self._writer.transport.abort()
        if self.is_open:
            self._writer.write(data)

    def back_from(self, request: Message) -> StreamLink:
        return self

    def local(self) -> Address:
        return self._local


Link = UdpLink | StreamLink
