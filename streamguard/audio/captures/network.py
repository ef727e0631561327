"""From captured frames to whole UDP datagrams, and SIP messages that came by TCP."""

import struct
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import Any, NamedTuple

import dpkt

from streamguard.audio.captures.frames import Frame
from streamguard.audio.rtp.packets import difference
from streamguard.audio.sip.messages import MOST_BYTES, START, Framer
from streamguard.errors import ProtocolError

MOST_UNFINISHED = 10_000  # fragmented datagrams, TCP connections or possible streams
MOST_PIECES = 64  # of one datagram, or ahead of a gap in one connection
UDP_HEADER_BYTES = 8


def _raw_ip(data: bytes) -> Any:
    return dpkt.ip6.IP6(data) if data[0] >> 4 == 6 else dpkt.ip.IP(data)


LINKS: dict[int, Callable[[bytes], Any]] = {
    1: dpkt.ethernet.Ethernet,
    113: dpkt.sll.SLL,
    276: dpkt.sll2.SLL2,
    **dict.fromkeys((0, 108), lambda data: _raw_ip(data[4:])),  # BSD's loopback
    **dict.fromkeys((12, 14, 101, 228, 229), _raw_ip),
}
# What dpkt lets out for a malformed frame.
MALFORMED = (dpkt.Error, struct.error, AttributeError, LookupError, RecursionError, ValueError)


class Endpoint(NamedTuple):
    host: bytes
    port: int

    def __str__(self) -> str:
        address = ip_address(self.host)
        return f"[{address}]:{self.port}" if address.version == 6 else f"{address}:{self.port}"


class Datagram(NamedTuple):
    time_s: float
    source: Endpoint
    target: Endpoint
    data: bytes
    is_whole: bool = True


class Unfinished[Key, Value](OrderedDict[Key, Value]):
    """Forgets what was used longest ago, so that other traffic cannot fill the memory."""

    def use(self, key: Key, new: Callable[[], Value]) -> Value:
        if key not in self:
            self[key] = new()
            if len(self) > MOST_UNFINISHED:
                self.popitem(last=False)
        self.move_to_end(key)
        return self[key]


@dataclass(slots=True)
class _Connection:
    sequence: int
    framer: Framer = field(default_factory=Framer)
    early: dict[int, bytes] = field(default_factory=dict)


class Network:
    def __init__(self) -> None:
        self.unknown_links: set[int] = set()
        self._fragments = Unfinished[tuple[bytes, bytes, int], dict[int, tuple[bytes, bool]]]()
        self._connections = Unfinished[tuple[Endpoint, Endpoint], _Connection]()

    def datagrams(self, frame: Frame) -> Iterator[Datagram]:
        if frame.link_type not in LINKS:
            self.unknown_links.add(frame.link_type)
            return
        ip = inner = None
        with suppress(*MALFORMED):
            layer = LINKS[frame.link_type](frame.data)
            while isinstance(layer, dpkt.Packet):  # to the innermost, if it is in a tunnel
                ip = layer if isinstance(layer, dpkt.ip.IP | dpkt.ip6.IP6) else ip
                if isinstance(layer, dpkt.icmp.ICMP | dpkt.icmp6.ICMP6):
                    return  # it quotes a packet that was already seen
                layer = layer.data
            inner = self._reassembled(ip) if ip else None
        if ip and isinstance(inner, dpkt.udp.UDP | dpkt.tcp.TCP):
            ends = Endpoint(ip.src, inner.sport), Endpoint(ip.dst, inner.dport)
            if isinstance(inner, dpkt.udp.UDP):
                is_whole = len(inner.data) >= inner.ulen - UDP_HEADER_BYTES
                yield Datagram(frame.time_s, *ends, inner.data, is_whole)
            else:
                for message in self._sip_messages(ends, inner.seq, inner.data):
                    yield Datagram(frame.time_s, *ends, message)

    def _reassembled(self, ip: Any) -> Any:
        """An INVITE with metadata is often too long for one frame."""
        if isinstance(ip, dpkt.ip.IP):
            name, start, more = ip.id, 8 * ip.offset, ip.mf
        elif header := ip.extension_hdrs.get(dpkt.ip.IP_PROTO_FRAGMENT):
            name, start, more = header.id, 8 * header.frag_off, header.m_flag
        else:
            return ip.data
        if not (start or more) or ip.p != dpkt.ip.IP_PROTO_UDP:
            return ip.data
        pieces = self._fragments.use(key := (ip.src, ip.dst, name), dict)
        if len(pieces) < MOST_PIECES:
            pieces[start] = bytes(ip.data), more
        whole, more = b"", True
        while more and len(whole) in pieces and pieces[len(whole)][0]:
            piece, more = pieces[len(whole)]
            whole += piece
        if more:
            return None
        del self._fragments[key]
        return dpkt.udp.UDP(whole)

    def _sip_messages(
        self, ends: tuple[Endpoint, Endpoint], sequence: int, data: bytes
    ) -> list[bytes]:
        starts = START.match(data)
        if not data or not (starts or ends in self._connections):
            return []
        connection = self._connections.use(ends, lambda: _Connection(sequence))
        ahead = difference(sequence, connection.sequence, 32)
        if starts and not -MOST_BYTES < ahead <= 0:  # a segment was missed, or the port is reused
            connection, ahead = _Connection(sequence), 0
            self._connections[ends] = connection
        if ahead >= 0 and len(connection.early) < MOST_PIECES:
            connection.early[sequence] = data
        messages = []
        try:
            while piece := connection.early.pop(connection.sequence, None):
                connection.sequence = (connection.sequence + len(piece)) % 2**32
                messages += connection.framer.feed(piece)
        except ProtocolError:
            del self._connections[ends]
        return messages
