"""SIP over UDP and TCP on one port, and over TLS on the next."""

import asyncio
import errno
import sys
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from typing import Any, cast

from streamguard.audio.sip.messages import Framer
from streamguard.errors import ProtocolError
from streamguard.server.calls import Switchboard
from streamguard.server.inputs.settings import BACKLOG, Address, InputLimits, InputSettings
from streamguard.server.inputs.sip.links import StreamLink, UdpLink
from streamguard.server.inputs.sip.server import SipServer
from streamguard.server.inputs.udp import bind_udp

MOST_CONNECTIONS = 1000
PING, PONG = b"\r\n\r\n", b"\r\n"
PORT_TRIES = 20  # with port 0, the one that UDP gets may be taken for TCP
OPEN_FILES = 10_240  # the most that macOS grants


class _Datagrams(asyncio.DatagramProtocol):
    def __init__(self, server: SipServer) -> None:
        self._server = server

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.DatagramTransport, transport)

    def datagram_received(self, data: bytes, source: tuple[Any, ...]) -> None:
        if self._server.admits(source[0]) and data.strip(b"\r\n\0 "):  # or it is a keep-alive
            self._server.receive(data, UdpLink(self._transport, source))


class _Connections:
    def __init__(self, server: SipServer, limits: InputLimits) -> None:
        self._server = server
        self._limits = limits
        self._open: dict[asyncio.Task[object] | None, asyncio.StreamWriter] = {}

    async def handle(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._open[asyncio.current_task()] = writer
        try:
            link = StreamLink(writer)
            if self._server.admits(link.peer[0]) and len(self._open) <= MOST_CONNECTIONS:
                await self._read(reader, link)
        except ProtocolError as error:
            self._server.report_junk(error)
        except OSError:
            pass  # its calls go on, and may be ended over another connection
        finally:
            writer.transport.abort()
            del self._open[asyncio.current_task()]

    async def close(self) -> None:
        for writer in self._open.values():
            writer.transport.abort()
        await asyncio.gather(*filter(None, self._open))

    async def _read(self, reader: asyncio.StreamReader, link: StreamLink) -> None:
        framer, clock = Framer(), asyncio.get_running_loop().time
        deadline = clock() + self._limits.idle_s
        while True:
            try:
                async with asyncio.timeout_at(deadline):
                    data = await reader.read(1 << 16)
            except TimeoutError:
                if framer.pending:
                    raise ProtocolError("a SIP message was left unfinished") from None
                if not (link.is_open and self._server.uses(link)):
                    return
                deadline = clock() + self._limits.idle_s
                continue
            if not data:
                return
            was_between = not framer.pending
            if was_between and data == PING:
                link.send(PONG)
            for message in (messages := framer.feed(data)):
                self._server.receive(message, link)
            if messages or was_between:
                deadline = clock() + (
                    self._limits.start_s if framer.pending else self._limits.idle_s
                )


@asynccontextmanager
async def listen_sip(
    address: Address, board: Switchboard, config: InputSettings
) -> AsyncIterator[Address]:
    _allow_many_sockets()
    server = SipServer(board, config, address.host)
    connections = _Connections(server, config.limits)
    for tries_left in reversed(range(1 if address.port else PORT_TRIES)):
        try:
            listening, bound = await _listen(address, server, connections, config)
            break
        except OSError as error:
            if not tries_left or error.errno != errno.EADDRINUSE:
                raise
    try:
        with listening:
            try:
                yield bound
            finally:
                await server.close()  # while our BYEs can still be sent
    finally:
        await connections.close()


async def _listen(
    address: Address, server: SipServer, connections: _Connections, config: InputSettings
) -> tuple[ExitStack, Address]:
    loop = asyncio.get_running_loop()
    with ExitStack() as stack:
        udp = bind_udp(*address)
        host, port = udp.getsockname()[:2]
        datagrams, _ = await loop.create_datagram_endpoint(lambda: _Datagrams(server), sock=udp)
        stack.callback(datagrams.close)
        tcp = await asyncio.start_server(connections.handle, host, port, backlog=BACKLOG)
        stack.callback(tcp.close)
        if config.tls:
            tls = await asyncio.start_server(
                connections.handle,
                host,
                port + 1,
                backlog=BACKLOG,
                ssl=config.tls.context(),
                ssl_handshake_timeout=config.limits.start_s,
            )
            stack.callback(tls.close)
        return stack.pop_all(), Address(host, port)


def _allow_many_sockets() -> None:
    """Each leg takes two, and the usual allowance is 1024 or less."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(OPEN_FILES, hard)
        if 0 <= soft < wanted:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
