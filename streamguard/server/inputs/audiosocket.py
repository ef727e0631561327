"""Asterisk AudioSocket: frames of a kind byte, a big-endian length and a payload, over TCP."""

import asyncio
import struct
import uuid
from contextlib import suppress

from streamguard.audio.pcm import decode
from streamguard.errors import ProtocolError, StreamguardError
from streamguard.server.calls import Call, Switchboard
from streamguard.server.inputs.dialogue import ASTERISK_FORMATS
from streamguard.server.inputs.settings import InputSettings

HEADER = struct.Struct(">BH")
END, CALL_ID, AUDIO, ERROR = 0x00, 0x01, 0x10, 0xFF
RATES = dict(enumerate((12_000, 16_000, 24_000, 32_000, 44_100, 48_000, 96_000, 192_000), 0x11))

# Asterisk drops a call after 2 s in which neither side sent anything.
KEEP_ALIVE_S = 1
SILENCE = HEADER.pack(AUDIO, 320) + bytes(320)


class AudioSocket:
    """The frames of one connection."""

    def __init__(self, board: Switchboard, default_format: str) -> None:
        self.call: Call | None = None
        self.over = False
        self._board = board
        self._default_format = ASTERISK_FORMATS[default_format]
        self._buffer = b""

    def receive(self, data: bytes) -> None:
        data, start = self._buffer + data, 0
        while len(data) - start >= HEADER.size and not self.over:
            kind, length = HEADER.unpack_from(data, start)
            if not self.call and kind != END and (kind, length) != (CALL_ID, 16):
                raise ProtocolError("the first frame is not a call's UUID; is this AudioSocket?")
            if (end := start + HEADER.size + length) > len(data):
                break
            self._frame(kind, data[start + HEADER.size : end])
            start = end
        self._buffer = data[start:]

    def _frame(self, kind: int, payload: bytes) -> None:
        if kind in (END, ERROR):
            self.over = True
        elif not self.call:
            self.call = self._board.open(str(uuid.UUID(bytes=payload)), "audiosocket")
        elif kind == AUDIO or kind in RATES:
            encoding, rate = ("s16le", RATES[kind]) if kind in RATES else self._default_format
            self.call.leg(0, rate).audio(decode(payload, encoding))


class AudioSocketServer:
    def __init__(self, board: Switchboard, config: InputSettings) -> None:
        self._board = board
        self._config = config
        self._connections: dict[asyncio.Task[object] | None, asyncio.StreamWriter] = {}

    async def handle(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        frames = AudioSocket(self._board, self._config.audiosocket_format)
        self._connections[asyncio.current_task()] = writer
        try:
            sender = writer.get_extra_info("peername")
            if sender and self._config.allows(sender[0]):
                await self._read(frames, reader, writer)
            else:
                self._board.metrics.refusals.labels("sender").inc()
        except StreamguardError as error:
            self._board.report(frames.call.id if frames.call else "audiosocket", error)
        except OSError:
            pass  # a reset is a hang-up
        finally:
            _hang_up(writer)
            if frames.call:
                await frames.call.end()
            del self._connections[asyncio.current_task()]

    async def close(self) -> None:
        for writer in self._connections.values():
            _hang_up(writer)
        await asyncio.gather(*filter(None, self._connections))

    async def _read(
        self, frames: AudioSocket, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        clock, limits = asyncio.get_running_loop().time, self._config.limits
        deadline = clock() + limits.start_s
        while not frames.over:
            if clock() > deadline:
                raise ProtocolError("the sender went silent without hanging up")
            try:
                async with asyncio.timeout(KEEP_ALIVE_S):
                    data = await reader.read(1 << 16)
            except TimeoutError:
                if frames.call:
                    writer.write(SILENCE)
                continue
            if not data:
                return
            frames.receive(data)
            deadline = clock() + limits.idle_s if frames.call else deadline


def _hang_up(writer: asyncio.StreamWriter) -> None:
    """The end frame lets the dialplan go on."""
    if not writer.is_closing():
        with suppress(OSError):
            writer.write(HEADER.pack(END, 0))
        writer.transport.abort() if writer.transport.get_write_buffer_size() else writer.close()
