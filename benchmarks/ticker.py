"""AudioSocket calls on one clock. With a timer for each, hundreds would take a core to send."""

import asyncio
import socket
from collections.abc import Iterator

PACKET_S = 0.02


class Ticker:
    def __init__(self) -> None:
        self._calls: dict[socket.socket, tuple[Iterator[bytes], asyncio.Future[None]]] = {}
        self._task = asyncio.create_task(self._run())

    async def play(self, address: str, messages: Iterator[bytes]) -> None:
        """Raises ConnectionError if the server hangs up first."""
        host, _, port = address.rpartition(":")
        with socket.create_connection((host, int(port))) as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.sendall(next(messages))
            self._calls[connection] = messages, (sent := asyncio.Future())
            await sent
            connection.setblocking(False)
            while await asyncio.get_running_loop().sock_recv(connection, 1 << 16):
                pass

    async def _run(self) -> None:
        due = (clock := asyncio.get_running_loop().time)()
        while True:
            await asyncio.sleep((due := due + PACKET_S) - clock())
            for connection, (messages, sent) in list(self._calls.items()):
                try:
                    connection.sendall(next(messages))
                    continue
                except StopIteration:
                    sent.set_result(None)
                except ConnectionError as error:
                    sent.set_exception(error)
                del self._calls[connection]
