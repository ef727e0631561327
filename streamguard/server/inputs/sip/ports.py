"""The pair of UDP ports on which one stream's RTP and RTCP arrive."""

import errno
import random
import socket

from streamguard.server.inputs.sip.replies import Refusal
from streamguard.server.inputs.udp import bind_udp


class Ports:
    """Given out in turn, so that an ended call's last packets do not reach a new one."""

    def __init__(self, host: str, first: int, last: int) -> None:
        self._host = str(socket.getaddrinfo(host, None)[0][4][0])  # not looked up for each call
        self._numbers = range(first + first % 2, last, 2)
        self._turn = random.randrange(len(self._numbers))

    def open_pair(self) -> tuple[socket.socket, socket.socket]:
        why = "every one is taken; widen sip_media_ports"
        for _ in self._numbers:
            self._turn = (self._turn + 1) % len(self._numbers)
            media = None
            try:
                media = bind_udp(self._host, self._numbers[self._turn])
                return media, bind_udp(self._host, self._numbers[self._turn] + 1)
            except OSError as error:
                if media:
                    media.close()
                if error.errno != errno.EADDRINUSE:
                    why = str(error.strerror)
                    break
        raise Refusal(503, f"no port can be opened for the audio: {why}")
