"""RTP streams that no SIP in a capture announces, known by their running numbers."""

from itertools import pairwise

from streamguard.audio.captures.legs import Packets, Spool, Terms
from streamguard.audio.captures.network import Datagram, Endpoint, Unfinished
from streamguard.audio.rtp.formats import UNNEGOTIATED
from streamguard.audio.rtp.packets import Packet, difference, parse_rtp

PROOF, MOST_ON_TRIAL = 5, 50  # packets
VIDEO_TYPES = range(24, 35)
BYTES_PER_TICK = {0: 1, 8: 1, 9: 1, 18: 1 / 8}
SRTP_TAG_BYTES = (4, 10, 16)
ENCRYPTED = "the audio is encrypted, and its key is not in the capture"

_Stream = tuple[Endpoint, Endpoint, int]  # source, target and SSRC


class UnsignalledCalls:
    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._streams: dict[_Stream, Packets] = {}
        self._on_trial = Unfinished[_Stream, list[tuple[Packet, Datagram]]]()

    def take(self, header: Packet, datagram: Datagram) -> None:
        key = datagram.source, datagram.target, header.ssrc
        if packets := self._streams.get(key):
            return packets.add(datagram)
        if header.payload_type in VIDEO_TYPES:
            return
        trial = self._on_trial.use(key, list)
        trial.append((parse_rtp(datagram.data, 0) or header, datagram))
        del trial[:-MOST_ON_TRIAL]
        steps = [(a, b) for (a, _), (b, _) in pairwise(trial) if _follows(a, b)]
        if len(steps) >= PROOF:
            self._streams[key] = packets = Packets(self._spool)
            is_encrypted = datagram.is_whole and all(_has_tag(*step) for step in steps)
            packets.agree(Terms(UNNEGOTIATED, fault=ENCRYPTED if is_encrypted else None))
            for _, held in self._on_trial.pop(key):
                packets.add(held)

    def calls(self) -> dict[str, list[Packets]]:
        """A stream and the one that comes back at the same time are a call, named for the first."""
        found: dict[str, list[Packets]] = {}
        unpaired: dict[tuple[Endpoint, Endpoint], list[Packets]] = {}
        for (source, target, ssrc), packets in self._streams.items():
            legs = unpaired.pop((target, source), None)
            if legs and packets.first_s <= legs[0].last_s:
                legs.append(packets)
                continue
            name = f"{source}/{ssrc:08x}"
            name = f"{name}/{target}" if name in found else name  # one stream, sent to two places
            found[name] = unpaired[source, target] = [packets]
        return found


def _follows(earlier: Packet, later: Packet) -> bool:
    return difference(later.sequence, earlier.sequence, 16) == 1


def _has_tag(earlier: Packet, later: Packet) -> bool:
    """Whether a packet is longer than its audio by SRTP's signature. Decoded, it would be noise."""
    if earlier.payload_type not in BYTES_PER_TICK:
        return False
    ticks = difference(later.timestamp, earlier.timestamp, 32)
    return len(earlier.payload) - ticks * BYTES_PER_TICK[earlier.payload_type] in SRTP_TAG_BYTES
