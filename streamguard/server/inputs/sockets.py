"""Runs a protocol's dialogue over a WebSocket."""

import asyncio
from contextlib import suppress

from aiohttp import WSCloseCode, WSMsgType, web

from streamguard.errors import BusyError, ProtocolError, StreamguardError
from streamguard.server.calls import Switchboard
from streamguard.server.inputs.dialogues.dialogue import Dialogue
from streamguard.server.inputs.settings import InputSettings
from streamguard.server.inputs.tcp import let_gather
from streamguard.server.outbox import Outbox

CLOSING_S = 2


class Sockets:
    def __init__(self, board: Switchboard, config: InputSettings) -> None:
        self._board = board
        self._config = config
        self._readers: dict[asyncio.Task[None], Dialogue] = {}

    async def handle(self, kind: type[Dialogue], request: web.Request) -> web.WebSocketResponse:
        board = self._board
        board.check_room()
        socket = web.WebSocketResponse(
            timeout=CLOSING_S,
            max_msg_size=self._config.limits.message_bytes + 1,
            compress=False,
            protocols=("media",),  # Asterisk's
        )
        await socket.prepare(request)
        outbox = Outbox(board.metrics, "websocket")
        sender = asyncio.create_task(_send(socket, outbox))
        dialogue = kind(board, request.query, outbox.put)
        code, reason = WSCloseCode.INTERNAL_ERROR, ""
        reader = asyncio.create_task(self._read(socket, request, dialogue))
        self._readers[reader] = dialogue
        try:
            await asyncio.wait([reader])
            if not reader.cancelled():
                reader.result()
            dialogue.flush()
            code = WSCloseCode.GOING_AWAY if reader.cancelled() else WSCloseCode.OK
        except StreamguardError as error:
            with suppress(StreamguardError):
                dialogue.flush()
            dialogue.report(error)
            dialogue.fail(error)
            busy = isinstance(error, BusyError)
            code, reason = (
                WSCloseCode.TRY_AGAIN_LATER if busy else WSCloseCode.POLICY_VIOLATION,
                str(error),
            )
        finally:
            if dialogue.call:
                await dialogue.call.end()
            outbox.close()
            try:
                async with asyncio.timeout(CLOSING_S):
                    await sender
                    await socket.close(code=code, message=reason.encode("ascii", "replace")[:123])
            except TimeoutError:  # a client that has stopped reading
                if request.transport:
                    request.transport.abort()
            finally:
                del self._readers[reader]
        return socket

    async def close(self) -> None:
        """End every call, and wait for the summaries and the closing handshakes."""
        leaving = []
        for reader, dialogue in self._readers.items():
            if not reader.done() and dialogue.leave():
                leaving.append(reader)
        if leaving:
            await asyncio.wait(leaving, timeout=CLOSING_S)
        while self._readers:
            for reader in self._readers:
                reader.cancel()
            await asyncio.sleep(0.02)

    async def _read(
        self, socket: web.WebSocketResponse, request: web.Request, dialogue: Dialogue
    ) -> None:
        limits, clock = self._config.limits, asyncio.get_running_loop().time
        renew_at = 0.0
        try:
            async with asyncio.timeout(limits.start_s) as deadline:
                async for message in socket:
                    if message.type == WSMsgType.BINARY:
                        dialogue.binary(message.data)
                    elif message.type == WSMsgType.TEXT:
                        dialogue.text(message.data)
                    else:
                        raise ProtocolError(
                            f"a frame was malformed or over {limits.message_bytes} bytes"
                        )
                    if dialogue.over:
                        return
                    if not dialogue.call:
                        continue
                    let_gather(request.transport)
                    if (now := clock()) > renew_at:  # not for every packet
                        deadline.reschedule(now + limits.idle_s + 1)
                        renew_at = now + 1
        except TimeoutError:
            raise ProtocolError("the sender went silent without hanging up") from None


async def _send(socket: web.WebSocketResponse, outbox: Outbox) -> None:
    with suppress(ConnectionError):
        async for event in outbox:
            await socket.send_json(event)
