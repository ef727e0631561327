"""RTP over UDP. A call is one sender's SSRC, and it ends when its packets stop."""

import asyncio
import struct
import time
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, NamedTuple

import av
import numpy as np

from streamguard.audio.pcm import decode
from streamguard.audio.samples import Samples
from streamguard.errors import ProtocolError, StreamguardError
from streamguard.server.calls import Call, Switchboard
from streamguard.server.inputs.dialogue import ASTERISK_FORMATS
from streamguard.server.inputs.settings import Address, InputSettings
from streamguard.server.jitter import JitterBuffer, Packet

HEADER = struct.Struct(">BBHII")
# The standard's numbers, and Asterisk's for linear audio.
FORMATS = {
    0: "ulaw",
    8: "alaw",
    9: "g722",
    10: "slin",
    11: "slin",
    118: "slin16",
    123: "slin24",
    126: "slin48",
}
NOT_AUDIO = {13, 19, 101}  # comfort noise and DTMF
RTCP = range(64, 96)
SWEEP_S = 0.25
MOST_REMEMBERED = 10_000  # refused senders


class Rtp(NamedTuple):
    payload_type: int
    sequence: int
    timestamp: int
    ssrc: int
    payload: bytes


def parse_rtp(data: bytes) -> Rtp | None:
    if len(data) < HEADER.size:
        return None
    flags, kind, sequence, timestamp, ssrc = HEADER.unpack_from(data)
    start = HEADER.size + 4 * (flags & 0x0F)
    if flags & 0x10:
        start += 4 + 4 * int.from_bytes(data[start + 2 : start + 4])
    end = len(data) - (data[-1] if flags & 0x20 else 0)
    if flags >> 6 != 2 or kind & 0x7F in RTCP or start > end:
        return None
    return Rtp(kind & 0x7F, sequence, timestamp, ssrc, data[start:end])


def unwrap(value: int, near: int, bits: int) -> int:
    """The number closest to `near` whose low bits are `value`."""
    half = 1 << (bits - 1)
    return near + (value - near + half) % (2 * half) - half


class RtpCall:
    def __init__(self, call: Call, first: Rtp) -> None:
        self.call = call
        self.buffer: JitterBuffer | None = None
        self._sequence, self._timestamp = first.sequence, first.timestamp

    @cached_property
    def _g722(self) -> av.AudioCodecContext:
        decoder = av.CodecContext.create("g722", "r")
        assert isinstance(decoder, av.AudioCodecContext)
        return decoder

    def receive(self, rtp: Rtp, name: str | None) -> None:
        self._sequence = unwrap(rtp.sequence, self._sequence, 16)
        start_s = None
        if name:
            # G.722's RTP clock runs at half its sample rate.
            rate, clock = (16_000, 8000) if name == "g722" else (ASTERISK_FORMATS[name][1],) * 2
            leg = self.call.leg(0, rate)
            self.buffer = self.buffer or JitterBuffer(leg)
            self._timestamp = unwrap(rtp.timestamp, self._timestamp, 32)
            start_s = self._timestamp / clock
        if self.buffer:
            self.buffer.add(
                Packet(self._sequence, start_s, partial(self._decode, rtp.payload, name or ""))
            )

    def _decode(self, payload: bytes, name: str) -> Samples:
        if name != "g722":
            return decode(payload, ASTERISK_FORMATS[name][0].replace("s16le", "s16be"))
        return np.concatenate(
            [f.to_ndarray()[0] for f in self._g722.decode(av.Packet(payload))], dtype=np.int16
        )


class RtpServer(asyncio.DatagramProtocol):
    def __init__(self, board: Switchboard, config: InputSettings) -> None:
        self._board = board
        self._config = config
        self._formats: dict[int, str] = {**FORMATS, **config.rtp_formats}
        self._calls: dict[tuple[str, int, int], RtpCall] = {}
        self._last_heard: dict[tuple[str, int, int], float] = {}  # refused senders too
        self._endings: set[asyncio.Task[None]] = set()
        self._sweeper = asyncio.create_task(self._sweep())

    def datagram_received(self, data: bytes, sender: tuple[Any, ...]) -> None:
        if not (rtp := parse_rtp(data)):
            return
        key = (sender[0], sender[1], rtp.ssrc)
        name = self._formats.get(rtp.payload_type) if rtp.payload else None
        is_new = key not in self._last_heard
        if is_new and not self._config.allows(sender[0]):
            return self._board.metrics.refusals.labels("sender").inc()
        is_audio = bool(rtp.payload) and (name or rtp.payload_type not in NOT_AUDIO)
        if is_new and (not is_audio or len(self._last_heard) >= MOST_REMEMBERED):
            return
        self._last_heard[key] = time.monotonic()
        try:
            if is_new:
                if not name:
                    raise ProtocolError(
                        f"unknown payload type {rtp.payload_type}; "
                        "send PCMU, PCMA or G.722, or name it in rtp_formats"
                    )
                self._calls[key] = RtpCall(self._board.open(_call_id(key), "rtp"), rtp)
            if call := self._calls.get(key):
                call.receive(rtp, name)
        except StreamguardError as error:
            self._board.report(_call_id(key), error)
            self._end(key)

    async def close(self) -> None:
        self._sweeper.cancel()
        for key in list(self._calls):
            self._end(key)
        await asyncio.gather(*self._endings)

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(SWEEP_S)
            stale = time.monotonic() - self._config.limits.rtp_idle_s
            for key in [key for key, heard in self._last_heard.items() if heard < stale]:
                del self._last_heard[key]
                self._end(key)

    def _end(self, key: tuple[str, int, int]) -> None:
        if ended := self._calls.pop(key, None):
            with suppress(StreamguardError):
                if ended.buffer:
                    ended.buffer.flush()
            self._endings.add(task := asyncio.create_task(ended.call.end()))
            task.add_done_callback(self._endings.discard)


def _call_id(key: tuple[str, int, int]) -> str:
    return f"{Address(key[0], key[1])}/{key[2]:08x}"
