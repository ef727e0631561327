"""UDP sockets that are read many datagrams at a time."""

import socket
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

BUFFER_BYTES = 4 << 20
LARGEST_DATAGRAM = 65_535
MOST_AT_ONCE = 2000  # so that a flood cannot hold up the loop


def bind_udp(host: str, port: int) -> socket.socket:
    family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)[0]
    udp = socket.socket(family, socket.SOCK_DGRAM)
    try:
        if family == socket.AF_INET6:
            udp.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, True)  # as TCP's are
        udp.bind(address)
    except OSError:
        udp.close()
        raise
    udp.setblocking(False)
    with suppress(OSError):  # the system may cap it
        udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, BUFFER_BYTES)
    return udp


def waiting(udp: socket.socket) -> Iterator[tuple[bytes, tuple[Any, ...]]]:
    """The datagrams that have arrived, and their senders."""
    for _ in range(MOST_AT_ONCE):
        try:
            yield udp.recvfrom(LARGEST_DATAGRAM)
        except OSError:
            return
