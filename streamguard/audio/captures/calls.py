"""Finding the calls in a capture."""

from dataclasses import dataclass
from typing import BinaryIO

from streamguard.audio.captures.frames import CutShortError, read_frames
from streamguard.audio.captures.legs import CUT_SHORT, CapturedLeg, Packets, Spool
from streamguard.audio.captures.network import Network
from streamguard.audio.captures.signalled import SignalledCalls
from streamguard.audio.captures.unsignalled import UnsignalledCalls
from streamguard.audio.rtp.packets import parse_unreadable
from streamguard.audio.sip.messages import START
from streamguard.audio.source import Source
from streamguard.errors import AudioError

STILL_GOING_S = 30  # a leg heard this near the damage may have gone on after it


@dataclass(frozen=True, slots=True)
class CapturedCall:
    name: str
    """Its Call-ID or, with no SIP, the ADDRESS:PORT/SSRC of its first stream."""
    legs: list[Source]
    """Mono, and the caller's first."""


def read_capture(file: BinaryIO) -> list[CapturedCall]:
    """In the order in which their audio starts."""
    spool, network, damage = Spool(), Network(), None
    signalled, unsignalled = SignalledCalls(spool), UnsignalledCalls(spool)
    end_s = 0.0
    try:
        for frame in read_frames(file):
            end_s = frame.time_s
            for datagram in network.datagrams(frame):
                if header := parse_unreadable(datagram.data, 0, CUT_SHORT):
                    if not signalled.take(datagram):
                        unsignalled.take(header, datagram)
                elif START.match(datagram.data):
                    signalled.read(datagram)
    except CutShortError as error:
        damage = str(error)
    found = [item for item in (signalled.calls() | unsignalled.calls()).items() if item[1]]
    found.sort(key=lambda item: min(packets.first_s for packets in item[1]))
    calls = [CapturedCall(name, _legs(streams, damage, end_s)) for name, streams in found]
    if calls := [call for call in calls if call.legs]:
        return calls
    if network.unknown_links:
        raise AudioError(
            f"its link type, {min(network.unknown_links)}, cannot be read; capture on Ethernet"
        )
    raise AudioError(damage or "the capture holds no RTP audio; capture the call's UDP ports too")


def _legs(streams: list[Packets], damage: str | None, end_s: float) -> list[Source]:
    """A stream with only key presses has none, and a stereo one has two."""
    legs: list[Source] = []
    for packets in streams:
        packets.is_cut_short = bool(damage) and end_s - packets.last_s < STILL_GOING_S
        first = CapturedLeg(packets, damage)
        legs += [CapturedLeg(packets, damage, row) if row else first for row in range(first.rows)]
    return legs
