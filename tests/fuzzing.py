"""Feeds arbitrary bytes to each parser that we wrote. Only a StreamguardError may come out.

For a coverage-guided run: pip install atheris, then python tests/fuzzing.py -max_total_time=120
"""

import asyncio
import io
import json
import sys
from contextlib import suppress
from functools import cache
from itertools import islice
from types import SimpleNamespace

SEPARATOR = b"\xfe\xfd"
DIALOGUE_TARGETS = ("stream", "twilio", "genesys")
TARGETS = (*DIALOGUE_TARGETS, "audiosocket", "rtp", "signature", "sip", "sip-tcp", "capture")


def as_input(target, messages):
    parts = []
    for message in messages:
        text = json.dumps(message) if isinstance(message, dict) else message
        parts.append(b"T" + text.encode() if isinstance(text, str) else b"B" + text)
    return bytes([TARGETS.index(target)]) + SEPARATOR.join(parts)


@cache
def valid_inputs():
    return [*platform_inputs(), *rtp_inputs(), *sip_inputs(), *capture_inputs()]


def platform_inputs():
    import play_call

    call_id = "0a1b2c3d-0000-4000-8000-000000000001"
    for platform in play_call.PLATFORMS:
        target = {"telnyx": "twilio"}.get(platform, platform if platform in TARGETS else "stream")
        yield as_input(target, play_call.messages(platform, call_id, [bytes(8)] * 12))
    pause = {"id": "", "type": "resumed", "seq": 2, "parameters": {"discarded": "PT1.5S"}}
    yield as_input("genesys", [next(play_call.messages("genesys", call_id, [])), pause])
    yield as_input("signature", ['sig1=("@authority");created=5;expires=9'])


RTP_TYPES = {"gsm": 3, "g722": 9, "g729": 18, "opus": 107, "amr": 96, "amrwb-aligned": 97}


def rtp_inputs():
    from telephony import encoded, rtcp, rtp_stream

    for name, kind in RTP_TYPES.items():
        packets = rtp_stream(encoded(name)[50:60], kind) + rtp_stream([bytes(8)] * 3, 10, first=11)
        yield as_input("rtp", [*packets, rtcp(goodbye=True)])


def sip_inputs():
    from telephony import PEOPLE, crypto, media, metadata, multipart, request, sdp, sip

    options = "a=rtpmap:96 AMR/8000", "a=fmtp:96 octet-align=1", crypto() + "|2^20|1:4"
    secure = sdp(media(1, "96 0", "inactive", *options, transport="RTP/SAVP"), media(2), media(3))
    timer = {"Supported": "timer", "Session_Expires": "90;refresher=uas", "Record_Route": "<sip:a>"}
    # Over UDP they go without a length, or most changes would get no further than that.
    for target, length in (("sip", {"Content_Length": None}), ("sip-tcp", {})):
        steps = [
            request("INVITE", 1, multipart(), Require="siprec", **timer, **length),
            request("UPDATE", 2, metadata(*PEOPLE), **length),
            request("INVITE", 3, secure, **length),
            request("INVITE", 4),
            request("ACK", 4, secure, **length),
            sip("SIP/2.0 200 OK", 1, "INVITE", tags=("b", "a")),
        ]
        yield from (as_input(target, calls) for calls in (steps, steps[:1], steps[2:3]))
        yield as_input(target, [request("OPTIONS", 1), steps[3], request("BYE", 5)])


def capture_inputs():
    import dpkt

    from capturing import CALLEE, CALLER, flow, pcap, tcp, two_way_call, udp
    from telephony import multipart, request, rtp_stream

    ends, invite = ((CALLER, 1), (CALLEE, 2)), request("INVITE", 1, multipart())
    signalling = [(0, packet) for packet in udp(*ends, invite) + tcp(*ends, invite, 0)]
    bare = flow(("2001:db8::1", 1), ("2001:db8::2", 2), rtp_stream([bytes(4)] * 8))
    writer = dpkt.pcapng.Writer(newer := io.BytesIO(), linktype=101)
    for time_s, packet in bare:
        writer.writepkt(packet, time_s)
    for data in (pcap(two_way_call(count=3)), pcap(signalling + bare), newer.getvalue()):
        yield as_input("capture", [data])


async def exercise(board, data):
    from streamguard import StreamguardError
    from streamguard.server.api.signatures import genesys_signed
    from streamguard.server.inputs.audiosocket import AudioSocket
    from streamguard.server.inputs.listeners import DIALOGUES

    target, parts = TARGETS[data[0] % len(TARGETS)], data[1:].split(SEPARATOR)
    payloads = [part[1:] for part in parts]
    if target == "signature":
        text = data[2:].decode(errors="surrogateescape")
        assert not genesys_signed({"signature-input": text, "signature": text}, "/", "h", b"k", 5)
    elif target == "rtp":
        await send_rtp(board, payloads)
    elif target.startswith("sip"):
        await send_sip(board, payloads, target == "sip-tcp")
    with suppress(StreamguardError):
        if target == "capture":
            scan_capture(data[2:])
        elif target == "audiosocket":
            frames = AudioSocket(board, "slin")
            for payload in payloads:
                frames.receive(payload)
        elif target in DIALOGUE_TARGETS:
            dialogue = DIALOGUES[target](board, {}, json.dumps)
            for part in parts:
                if part[:1] == b"T":
                    dialogue.text(part[1:].decode(errors="replace"))
                else:
                    dialogue.binary(part[1:])
            dialogue.flush()
    await asyncio.gather(*(call.end() for call in list(board.calls)))


async def send_rtp(board, datagrams):
    from streamguard.server.inputs.rtp import RtpServer
    from streamguard.server.inputs.settings import InputSettings

    server = RtpServer(board, InputSettings(rtp_formats={96: "amr", 97: "amrwb-aligned"}))
    for datagram in datagrams:
        server.receive(datagram, ("127.0.0.1", 1))
    await server.close()


async def send_sip(board, pieces, as_stream):
    """Nothing is sent anywhere, but all that would be must itself be SIP."""
    from streamguard.audio.sip.messages import Framer, parse_message
    from streamguard.errors import ProtocolError
    from streamguard.server.inputs.settings import Address, InputSettings
    from streamguard.server.inputs.sip.server import SipServer

    server, own, sent = SipServer(board, InputSettings(), "127.0.0.1"), Address("127.0.0.1", 1), []
    link = SimpleNamespace(name="UDP", peer=own, send=sent.append, local=lambda: own)
    link.back_from = lambda request: link
    with suppress(ProtocolError):
        pieces = Framer().feed(b"".join(pieces)) if as_stream else pieces
    for piece in pieces:
        server.receive(piece, link)
    await server.close()
    for message in sent:
        assert Framer().feed(message) == [message] or len(message) > 65_535
        assert message.startswith(b"SIP/2.0 ") or parse_message(message).method in ("ACK", "BYE")


def scan_capture(data):
    from streamguard.audio.captures.calls import read_capture

    for call in read_capture(io.BytesIO(data)):
        for leg in call.legs:
            assert all(len(piece.samples) == 1 for piece in islice(leg.pieces(), 9))


class Unscored:
    """Stands in for a pooled stream, so that the time goes to the parsers."""

    dropped_s = 0

    def __init__(self, rate, channel):
        from streamguard import Summary

        self.sample_rate, self.summary = rate, Summary("no_speech", None, channel, 0, 0, 1, 0)

    def push(self, samples):
        from streamguard.audio.samples import check_samples

        check_samples(samples)

    def skip(self, count, lost, cause):
        assert count >= 0 and ";" not in cause

    def close(self, cause):
        pass

    def __aiter__(self):
        return self

    async def __anext__(self):
        raise StopAsyncIteration


def make_board(detector):
    from streamguard.server.calls import Switchboard
    from streamguard.server.config import CallSettings

    return Switchboard(SimpleNamespace(overloaded=False, stream=Unscored), detector, CallSettings())


if __name__ == "__main__":
    import tempfile
    from pathlib import Path

    import atheris

    sys.path.append(str(Path(__file__).parents[1] / "examples"))
    with atheris.instrument_imports(
        include=["streamguard.server", "streamguard.audio", "aiosipua"]
    ):
        import streamguard.audio.captures.calls
        import streamguard.server.service

    board, loop = make_board(streamguard.load()), asyncio.new_event_loop()
    with tempfile.TemporaryDirectory() as seeds:
        for number, seed in enumerate(valid_inputs()):
            Path(seeds, str(number)).write_bytes(seed)
        atheris.Setup(
            [*sys.argv, seeds], lambda data: loop.run_until_complete(exercise(board, data or b"\0"))
        )
        atheris.Fuzz()
