"""GET /events: every worker's events, which each reader takes from the store at its own pace."""

import json
import re
import time
from contextlib import suppress

from aiohttp import web

from streamguard.errors import BusyError
from streamguard.output.events import Event
from streamguard.server.calls import Switchboard
from streamguard.server.outbox import has_room
from streamguard.server.store import queries
from streamguard.server.store.database import StoreError
from streamguard.server.store.recorder import Recorder

MOST_READERS = 50
POLL_S = 0.25
QUIET_S = 10
COMMENT = ":\n\n"  # keeps proxies from closing a quiet stream, and finds a client that has gone


class Reader:
    def __init__(self, call: str | None, after: int | None) -> None:
        self.call = call
        self.after = after
        self.unstored: list[str] = []


class EventStream:
    def __init__(self, board: Switchboard, recorder: Recorder) -> None:
        self._recorder = recorder
        self._unsent = board.metrics.unsent.labels("events")
        self._readers: set[Reader] = set()
        self._closed = False
        board.listeners.append(self._bypass)

    def close(self) -> None:
        """Readers stop once they have had everything so far."""
        self._closed = True

    async def handle(self, request: web.Request) -> web.StreamResponse:
        if len(self._readers) >= MOST_READERS:
            raise BusyError(f"{MOST_READERS} clients already follow the events; close one")
        last = request.headers.get("Last-Event-ID", "")
        if not re.fullmatch(r"[0-9]{0,18}", last):
            raise web.HTTPBadRequest(text="Last-Event-ID is not the id of an event; leave it out\n")
        headers = {"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
        response = web.StreamResponse(headers=headers)
        reader = Reader(request.query.get("call") or None, int(last) if last else None)
        self._readers.add(reader)
        try:
            text, _ = await self._read(reader)  # first, so that nothing after the reply is missed
            with suppress(ConnectionError):
                await response.prepare(request)
                await response.write((COMMENT + text).encode())
                await self._follow(reader, request, response)
        finally:
            self._readers.discard(reader)
        return response

    async def _follow(
        self, reader: Reader, request: web.Request, response: web.StreamResponse
    ) -> None:
        wrote = time.monotonic()
        while request.transport:
            is_last = self._closed
            text, more = await self._read(reader)
            if text or time.monotonic() - wrote > QUIET_S:
                await response.write((text or COMMENT).encode())
                wrote = time.monotonic()
            if not more:
                if is_last:
                    return
                await self._recorder.next_write(POLL_S)

    async def _read(self, reader: Reader) -> tuple[str, bool]:
        """What is new for this reader, and whether there is more."""
        text, more, database = "".join(reader.unstored), False, self._recorder.database
        reader.unstored.clear()
        if not self._recorder.problem:
            with suppress(StoreError):
                if reader.after is None:
                    reader.after = await database.run(queries.last_event)
                found, reader.after, more = await database.run(
                    queries.events_after, reader.after, reader.call
                )
                text += "".join(f"id: {number}\ndata: {line}\n\n" for number, line in found)
        return text, more

    def _bypass(self, event: Event) -> None:
        """While the store is unwell, readers still get this worker's events, without ids."""
        if self._recorder.problem or "stored" in event:
            for reader in self._readers:
                if reader.call is None or queries.is_about(event, reader.call):
                    if has_room(len(reader.unstored), event):
                        reader.unstored.append(f"data: {json.dumps(event)}\n\n")
                    else:
                        self._unsent.inc()
