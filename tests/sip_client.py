"""A controller that does just what a test tells it to, over a real socket."""

import re
import socket
import time
from contextlib import ExitStack, contextmanager

from serving import serving
from streamguard.audio.sip.messages import Framer, parse_message
from telephony import request, sip


def send_packets(packets, address, host="127.0.0.1"):
    """Faster than real time, but not so fast that a socket's buffer overflows."""
    with socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind((host, 0))
        for n, packet in enumerate(packets):
            udp.sendto(packet, address)
            time.sleep(0.02 * (n % 10 == 9))


class Client:
    def __init__(self, address, transport="udp", call_id="call-1", host="127.0.0.1"):
        kind = socket.SOCK_DGRAM if transport == "udp" else socket.SOCK_STREAM
        self.socket, self.call_id = socket.socket(type=kind), call_id
        self.socket.bind((host, 0))
        self.socket.settimeout(30)
        self.socket.connect(address)
        self.sequence, self.tag, self.ports = 0, None, []
        self._framer, self._inbox = Framer(), []

    def receive(self, wanted=lambda message: True):
        while True:
            while self._inbox:
                if wanted(message := parse_message(self._inbox.pop(0))):
                    return message
            data = self.socket.recv(1 << 16)
            assert data
            self._inbox += self._framer.feed(data)

    def message(self, method, body="", **headers):
        self.sequence += method not in ("ACK", "CANCEL")
        tags = ("a", self.tag)
        return request(method, self.sequence, body, self.call_id, tags, **headers)

    def ask(self, method, body="", **headers):
        self.socket.sendall(self.message(method, body, **headers))
        key = (self.sequence, method)
        return self.receive(lambda m: m.status and (m.sequence, m.method) == key)

    def invite(self, body, answer="", **headers):
        if (response := self.ask("INVITE", body, **headers)).status == 200:
            self.tag = response.to_tag
            self.ports = [int(port) for port in re.findall(r"m=\w+ (\d+)", response.sip.text)]
            self.socket.sendall(self.message("ACK", answer))
        return response

    def expect(self, method, status=200, body=""):
        """Wait for a request from the server, and answer it."""
        asked = self.receive(lambda m: not m.status and m.method == method)
        if status:
            own = {"tags": (asked.from_tag, asked.to_tag), "Via": asked.header("via")}
            self.socket.sendall(
                sip(f"SIP/2.0 {status} -", asked.sequence, method, body, self.call_id, **own)
            )
        return asked

    def play(self, line, packets, host="127.0.0.1"):
        send_packets(packets, ("127.0.0.1", self.ports[line]), host)


@contextmanager
def serving_sip(detector, **settings):
    """A server, with a `client` method."""
    with ExitStack() as sockets, serving(detector, sip="127.0.0.1:0", **settings) as server:

        def client(*arguments, **options):
            new = Client(server.addresses["sip"], *arguments, **options)
            sockets.enter_context(new.socket)
            return new

        server.client = client
        yield server
