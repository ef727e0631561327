"""Asterisk AudioSocket: frames of a kind byte, a big-endian length and a payload, over TCP."""

import asyncio
import struct
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from streamguard.audio.codecs.decoders import Decoder, open_decoder
from streamguard.audio.codecs.table import AUDIOSOCKET_KINDS, CODECS
from streamguard.errors import BusyError, ProtocolError, StreamguardError
from streamguard.server.calls import Call, Switchboard
from streamguard.server.inputs.settings import BACKLOG, Address, InputSettings
from streamguard.server.inputs.tcp import let_gather

HEADER = struct.Struct(">BH")
END, CALL_ID, AUDIO, ERROR = 0x00, 0x01, 0x10, 0xFF

# Asterisk drops a call after 2 s in which neither side sent anything.
KEEP_ALIVE_S = 1
SILENCE = HEADER.pack(AUDIO, 320) + bytes(320)


class AudioSocket:
    """The frames of one connection."""

    def __init__(self, board: Switchboard, default_format: str) -> None:
        self.call: Call | None = None
        self.over = False
        self._board = board
        self._codecs = {AUDIO: CODECS[default_format], **AUDIOSOCKET_KINDS}
        self._decoders: dict[int, Decoder] = {}
        self._filling: Decoder | None = None
        self._buffer = b""

    def receive(self, data: bytes) -> None:
        """The audio of all these frames goes to the leg in one piece."""
        data, start = self._buffer + data, 0
        try:
            while len(data) - start >= HEADER.size and not self.over:
                kind, length = HEADER.unpack_from(data, start)
                if not self.call and kind != END and (kind, length) != (CALL_ID, 16):
                    raise ProtocolError(
                        "the first frame is not a call's UUID; is this AudioSocket?"
                    )
                if (end := start + HEADER.size + length) > len(data):
                    break
                self._frame(kind, data[start + HEADER.size : end])
                start = end
        finally:
            self._deliver()
        self._buffer = data[start:]

    def _frame(self, kind: int, payload: bytes) -> None:
        if kind in (END, ERROR):
            self.over = True
        elif not self.call:
            self.call = self._board.open(str(uuid.UUID(bytes=payload)), "audiosocket")
        elif codec := self._codecs.get(kind):
            if kind not in self._decoders:
                self._decoders[kind] = open_decoder(codec)
            if (decoder := self._decoders[kind]) is not self._filling:
                self._deliver()
                self._filling = decoder
            decoder.add(payload)

    def _deliver(self) -> None:
        decoder, self._filling = self._filling, None
        if decoder and self.call:
            self.call.leg(0, decoder.codec.rate).audio(decoder.take()[0])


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
        except BusyError:
            pass  # the switchboard has recorded it
        except StreamguardError as error:
            if frames.call:
                frames.call.cut_off(error)
            else:
                self._board.report("audiosocket", error)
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
            if frames.call:
                deadline = clock() + limits.idle_s
                let_gather(writer.transport)


@asynccontextmanager
async def listen_audiosocket(
    address: Address, board: Switchboard, config: InputSettings
) -> AsyncIterator[Address]:
    calls = AudioSocketServer(board, config)
    server = await asyncio.start_server(calls.handle, *address, backlog=BACKLOG)
    try:
        yield Address(*server.sockets[0].getsockname()[:2])
    finally:
        server.close()
        await calls.close()


def _hang_up(writer: asyncio.StreamWriter) -> None:
    """The end frame lets the dialplan go on."""
    if not writer.is_closing():
        with suppress(OSError):
            writer.write(HEADER.pack(END, 0))
        writer.transport.abort() if writer.transport.get_write_buffer_size() else writer.close()
