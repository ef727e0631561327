"""Captures of calls, built frame by frame."""

import io
import socket
import struct

import dpkt

from helpers import SYNTHETIC
from telephony import encoded, media, request, rtp_stream, sdp, sip

CALLER, CALLEE = "192.0.2.1", "192.0.2.2"


def ip_packet(source, target, inner, protocol=17, **fields):
    if ":" in source:
        ends = [socket.inet_pton(socket.AF_INET6, host) for host in (source, target)]
        return struct.pack(">IHBB", 6 << 28, len(inner), protocol, 64) + b"".join(ends) + inner
    ends = {"src": socket.inet_aton(source), "dst": socket.inet_aton(target)}
    return bytes(dpkt.ip.IP(**ends, p=protocol, data=inner, **fields))


def udp(source, target, data):
    """IP packets, fragmented at 1,000 bytes."""
    inner = struct.pack(">4H", source[1], target[1], 8 + len(data), 0) + data
    if ":" in source[0] or len(inner) <= 1000:
        return [ip_packet(source[0], target[0], inner)]
    starts = range(0, len(inner), 1000)
    return [
        ip_packet(source[0], target[0], inner[n : n + 1000], offset=n // 8, mf=n != starts[-1])
        for n in reversed(starts)
    ]


def tcp(source, target, data, sequence):
    segment = dpkt.tcp.TCP(sport=source[1], dport=target[1], seq=sequence % 2**32, data=data)
    return [ip_packet(source[0], target[0], bytes(segment), 6)]


def flow(source, target, packets, start_s=1):
    """(time, IP packet) for a stream's datagrams, 20 ms apart."""
    return [(start_s + 0.02 * n, *udp(source, target, data)) for n, data in enumerate(packets)]


def exchange(sequence, offer, answer, time_s=0, **options):
    """An INVITE and its 200."""
    ends = (CALLER, 5060), (CALLEE, 5060)
    packets = udp(*ends, request("INVITE", sequence, offer, **options))
    packets += udp(*ends[::-1], sip("SIP/2.0 200 OK", sequence, "INVITE", answer, **options))
    return [(time_s, packet) for packet in packets]


def two_way_call(call_id="call-1", start_s=0, count=250):
    """A genuine caller in PCMU, and a synthetic callee in PCMA who speaks first."""
    ends = (CALLER, 4000), (CALLEE, 5000)
    offer, answer = (sdp(media(None, "0 8", "sendrecv", port=p), host=host) for host, p in ends)
    return [
        *exchange(1, offer, answer, start_s, call_id=call_id),
        *flow(*ends, rtp_stream(encoded("ulaw")[:count]), start_s + 1),
        *flow(*ends[::-1], rtp_stream(encoded("alaw", SYNTHETIC)[:count], 8), start_s + 0.5),
    ]


def pcap(timed, link_type=1, header=None):
    writer = dpkt.pcap.Writer(file := io.BytesIO(), 65535, link_type)
    for time_s, packet in sorted(timed, key=lambda item: item[0]):
        ethernet = bytes(12) + (b"\x86\xdd" if packet[0] >> 4 == 6 else b"\x08\x00")
        writer.writepkt((ethernet if header is None else header) + packet, 1e9 + time_s)
    return file.getvalue()
