"""The headers of RTP and RTCP (RFC 3550)."""

import struct
from typing import NamedTuple

HEADER = struct.Struct(">BBHII")
REPORT = struct.Struct(">BBHI")
RTCP_TYPES = range(192, 224)
RTCP_BYE = 203


class Packet(NamedTuple):
    sequence: int
    timestamp: int
    ssrc: int
    payload_type: int
    payload: bytes
    arrival_s: float
    fault: str | None = None
    """Why the payload cannot be used, although the header can."""


class Report(NamedTuple):
    ssrc: int
    is_goodbye: bool


def parse_rtp(data: bytes, arrival_s: float) -> Packet | None:
    if len(data) < HEADER.size:
        return None
    flags, kind, sequence, timestamp, ssrc = HEADER.unpack_from(data)
    start, end = HEADER.size, len(data)
    if flags != 0x80:
        start += 4 * (flags & 0x0F)
        if flags & 0x10:
            start += 4 + 4 * int.from_bytes(data[start + 2 : start + 4])
        end -= data[-1] if flags & 0x20 else 0
        if flags >> 6 != 2 or start > end:
            return None
    if kind in RTCP_TYPES:
        return None
    return Packet(sequence, timestamp, ssrc, kind & 0x7F, data[start:end], arrival_s)


def parse_unreadable(data: bytes, arrival_s: float, fault: str) -> Packet | None:
    """A packet of which only the fixed header is whole and in the clear."""
    if len(data) < HEADER.size or data[0] >> 6 != 2 or data[1] in RTCP_TYPES:
        return None
    _, kind, sequence, timestamp, ssrc = HEADER.unpack_from(data)
    return Packet(sequence, timestamp, ssrc, kind & 0x7F, b"", arrival_s, fault)


def parse_rtcp(data: bytes) -> Report | None:
    """Who sent a compound packet, and whether they are leaving."""
    start, ssrc, is_goodbye = 0, None, False
    while start + REPORT.size <= len(data):
        flags, kind, words, sender = REPORT.unpack_from(data, start)
        if flags >> 6 != 2 or kind not in RTCP_TYPES:
            break
        ssrc = sender if ssrc is None else ssrc
        is_goodbye |= kind == RTCP_BYE and sender == ssrc
        start += 4 + 4 * words
    return None if ssrc is None else Report(ssrc, is_goodbye)


def difference(value: int, earlier: int, bits: int) -> int:
    """How far a counter that wraps has moved, forwards or back."""
    half = 1 << (bits - 1)
    return (value - earlier + half) % (2 * half) - half
