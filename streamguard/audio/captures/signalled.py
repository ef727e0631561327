"""The calls whose SIP is in a capture: their SDP says where each leg's packets go."""

from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import NamedTuple

from streamguard.audio.captures.legs import Packets, Spool, Terms
from streamguard.audio.captures.network import Datagram, Endpoint
from streamguard.audio.rtp.formats import NEGOTIATED
from streamguard.audio.sip.messages import Message, parse_message, read_body
from streamguard.audio.sip.sdp import NO_KEY, MediaLine, parse_sdp
from streamguard.errors import ProtocolError


class _Side(NamedTuple):
    hop: int  # a call that passes through a media relay is seen on both sides of it
    is_caller: bool


@dataclass(slots=True)
class _Call:
    caller_tag: str | None
    answered_s: float | None = None
    last_s: float = 0
    hops: dict[frozenset[bytes], int] = field(default_factory=dict)
    lines: dict[_Side, list[MediaLine]] = field(default_factory=dict)
    legs: dict[tuple[_Side, int], Packets] = field(default_factory=dict)  # by receiver and line
    expected: set[tuple[_Side, int]] = field(default_factory=set)


class SignalledCalls:
    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._calls: dict[str, _Call] = {}
        self._targets: dict[Endpoint, tuple[_Call, Packets | None]] = {}  # None for video

    def read(self, datagram: Datagram) -> None:
        with suppress(ProtocolError):  # its RTP is then found without it
            message = parse_message(datagram.data)
            if message.method in ("INVITE", "UPDATE", "ACK", "PRACK", "BYE"):
                self._follow(message, datagram)

    def take(self, datagram: Datagram) -> bool:
        """Keep an RTP packet, if it belongs to one of the calls."""
        if not (target := self._targets.get(datagram.target)):
            return False
        if packets := target[1]:
            packets.add(datagram)
        return True

    def calls(self) -> dict[str, list[Packets]]:
        """By Call-ID, with the caller's voice first. An answered call's absent legs are kept."""
        found = {}
        for call_id, call in self._calls.items():
            legs = []
            for place, packets in sorted(call.legs.items()):
                if not packets.starts and call.answered_s is not None and place in call.expected:
                    packets.first_s, packets.last_s = call.answered_s, call.last_s
                    legs.append(packets)
                elif packets.starts:
                    legs.append(packets)
            found[call_id] = legs
        return found

    def _follow(self, message: Message, datagram: Datagram) -> None:
        call = self._calls.setdefault(message.call_id, _Call(message.from_tag))
        call.last_s = datagram.time_s
        if (message.method, message.status, call.answered_s) == ("INVITE", 200, None):
            call.answered_s = datagram.time_s
        if (message.status or 0) >= 300 or (sdp := read_body(message).sdp) is None:
            return
        hosts = frozenset((datagram.source.host, datagram.target.host))
        is_caller = (message.from_tag == call.caller_tag) == (message.status is None)
        side = _Side(call.hops.setdefault(hosts, len(call.hops)), is_caller)
        call.lines[side] = parse_sdp(sdp)
        for number, line in enumerate(call.lines[side]):
            self._claim(call, side, number, line)
        for receiver in (side, _other(side)):
            self._agree(call, receiver)

    def _claim(self, call: _Call, side: _Side, number: int, line: MediaLine) -> None:
        try:
            target = Endpoint(ip_address(line.host).packed, line.port)
        except ValueError:
            return
        packets = None
        if line.is_audio:
            packets = call.legs.setdefault((side, number), Packets(self._spool))
        # A proxy passes the same SDP on; the first hop keeps the leg.
        if target not in self._targets or self._targets[target][0] is not call or not side.hop:
            self._targets[target] = call, packets

    def _agree(self, call: _Call, receiver: _Side) -> None:
        theirs = call.lines.get(_other(receiver), [])
        for number, line in enumerate(call.lines.get(receiver, [])):
            if not (packets := call.legs.get((receiver, number))):
                continue
            sender = theirs[number] if number < len(theirs) else None
            tags = {key.tag for key in line.keys}
            key = next((key for key in sender.keys if key.tag in tags), None) if sender else None
            formats = {**NEGOTIATED, **(sender.formats if sender else {}), **line.formats}
            packets.agree(Terms(formats, key, NO_KEY if line.is_secure and not key else None))
            if sender and sender.is_audio and sender.sends and line.listens and not receiver.hop:
                call.expected.add((receiver, number))


def _other(side: _Side) -> _Side:
    return _Side(side.hop, not side.is_caller)
