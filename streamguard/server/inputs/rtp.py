"""RTP over UDP, with no signalling. A call is one sender's SSRC, and ends when its packets stop."""

import asyncio
import math
import socket
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

from streamguard.audio.codecs.table import CODECS
from streamguard.audio.rtp.formats import DISPUTED_TYPES, UNNEGOTIATED, is_voice
from streamguard.audio.rtp.packets import Packet, parse_rtcp, parse_rtp
from streamguard.audio.rtp.receiver import Receiver
from streamguard.errors import BusyError, StreamguardError
from streamguard.server.calls import Call, Switchboard
from streamguard.server.inputs.endings import Endings
from streamguard.server.inputs.settings import Address, InputSettings
from streamguard.server.inputs.track import Track
from streamguard.server.inputs.udp import bind_udp, waiting

SWEEP_S = 0.25
MOST_REMEMBERED = 10_000  # refused senders
REPORT_PATIENCE = 2  # times the idle limit, since reports may be 7.5 s apart

Key = tuple[str, int, int]  # host, port and SSRC


@dataclass(slots=True)
class _Sender:
    heard_s: float
    reported_s: float = -math.inf
    has_left: bool = False
    is_refused: bool = False
    call: Call | None = None
    receiver: Receiver | None = None


class RtpServer:
    def __init__(self, board: Switchboard, config: InputSettings) -> None:
        self._board = board
        self._config = config
        named = {kind: CODECS[name].in_rtp() for kind, name in config.rtp_formats.items()}
        self._formats = {**UNNEGOTIATED, **named}
        self._senders: dict[Key, _Sender] = {}
        self._reporters: dict[tuple[str, int], _Sender] = {}  # RTCP comes from another port
        self._endings = Endings()

    def receive(self, data: bytes, source: tuple[Any, ...]) -> None:
        now = time.monotonic()
        if not (packet := parse_rtp(data, now)):
            report = parse_rtcp(data)
            if report and (sender := self._reporters.get((source[0], report.ssrc))):
                sender.reported_s, sender.has_left = now, report.is_goodbye
            return
        key = (source[0], source[1], packet.ssrc)
        if not (sender := self._senders.get(key) or self._meet(key, packet)):
            return
        sender.heard_s = now
        if not (sender.receiver or sender.is_refused) and self._is_decodable(packet):
            self._open(key, sender)
        if sender.receiver and sender.call:
            try:
                sender.receiver.receive(packet)
            except StreamguardError as error:
                sender.call.cut_off(error)
                self._end(sender)

    def sweep(self) -> None:
        now = time.monotonic()
        for key, sender in list(self._senders.items()):
            if now - sender.heard_s > self._patience_s(sender, now):
                del self._senders[key]
                if self._reporters.get((key[0], key[2])) is sender:
                    del self._reporters[key[0], key[2]]
                self._end(sender)

    async def close(self) -> None:
        for sender in self._senders.values():
            self._end(sender)
        await self._endings.wait()

    def _patience_s(self, sender: _Sender, now: float) -> float:
        """How long it may go without RTP. While its RTCP goes on, it is only on hold."""
        limits = self._config.limits
        if sender.has_left:
            return SWEEP_S
        is_reporting = now - sender.reported_s < REPORT_PATIENCE * limits.rtp_idle_s
        return max(limits.idle_s, limits.rtp_idle_s) if is_reporting else limits.rtp_idle_s

    def _is_decodable(self, packet: Packet) -> bool:
        kind = packet.payload_type
        return is_voice(packet) and (kind in self._formats or kind in DISPUTED_TYPES)

    def _meet(self, key: Key, packet: Packet) -> _Sender | None:
        if not self._config.allows(key[0]):
            self._board.metrics.refusals.labels("sender").inc()
            return None
        if not is_voice(packet) or len(self._senders) >= MOST_REMEMBERED:
            return None
        if not self._is_decodable(packet):
            self._board.refuse(_call_id(key), "rtp", _unknown(packet.payload_type))
        self._senders[key] = self._reporters[key[0], key[2]] = sender = _Sender(packet.arrival_s)
        return sender

    def _open(self, key: Key, sender: _Sender) -> None:
        try:
            sender.call = self._board.open(_call_id(key), "rtp")
            sender.receiver = Receiver(Track(sender.call), self._formats, _unknown)
        except BusyError:
            sender.is_refused = True

    def _end(self, sender: _Sender) -> None:
        if sender.call and sender.receiver:
            with suppress(StreamguardError):
                sender.receiver.flush()
            self._endings.add(sender.call)
        sender.call, sender.receiver, sender.is_refused = None, None, True


def _call_id(key: Key) -> str:
    return f"{Address(key[0], key[1])}/{key[2]:08x}"


def _unknown(payload_type: int) -> str:
    return f"unknown payload type {payload_type} (name its codec in rtp_formats)"


class _Reader(asyncio.DatagramProtocol):
    """Takes all that is waiting each time, where asyncio would take one datagram."""

    def __init__(self, server: RtpServer, udp: socket.socket) -> None:
        self._server = server
        self._udp = udp

    def datagram_received(self, data: bytes, source: tuple[Any, ...]) -> None:
        self._server.receive(data, source)
        for more in waiting(self._udp):
            self._server.receive(*more)


@asynccontextmanager
async def listen_rtp(
    address: Address, board: Switchboard, config: InputSettings
) -> AsyncIterator[Address]:
    server, loop = RtpServer(board, config), asyncio.get_running_loop()

    async def sweep() -> None:
        while True:
            await asyncio.sleep(SWEEP_S)
            server.sweep()

    async def read(udp: socket.socket) -> None:
        transport, _ = await loop.create_datagram_endpoint(lambda: _Reader(server, udp), sock=udp)
        stack.callback(transport.close)

    try:
        with ExitStack() as stack:
            await read(udp := bind_udp(*address))
            bound = Address(*udp.getsockname()[:2])
            with suppress(OSError):  # calls can do without RTCP's port
                await read(bind_udp(bound.host, bound.port + 1))
            stack.callback(asyncio.create_task(sweep()).cancel)
            yield bound
    finally:
        await server.close()
