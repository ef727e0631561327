"""Long polling, with one query for all who wait."""

import asyncio
from contextlib import suppress

from streamguard.errors import BusyError
from streamguard.server.store import queries
from streamguard.server.store.database import StoreError
from streamguard.server.store.recorder import Recorder

POLL_S = 0.25
MOST_WAITING = 2000


class Changes:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._waiting: dict[asyncio.Event, tuple[str, str | None]] = {}
        self._polling: asyncio.Task[None] | None = None
        self._closed = False

    async def wait(self, name: str, mark: str | None, timeout_s: float) -> None:
        """Until the call with this key has another mark or, with none, until this id is in use."""
        if len(self._waiting) >= MOST_WAITING:
            raise BusyError(f"{MOST_WAITING} requests are already waiting; try again shortly")
        if self._closed:
            return
        self._waiting[changed := asyncio.Event()] = name, mark
        if not self._polling or self._polling.done():
            self._polling = asyncio.create_task(self._poll())
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout_s):
                    await changed.wait()
        finally:
            del self._waiting[changed]

    def close(self) -> None:
        self._closed = True
        for changed in self._waiting:
            changed.set()

    async def _poll(self) -> None:
        while waiting := dict(self._waiting):
            keys = {name for name, mark in waiting.values() if mark}
            ids = {name for name, mark in waiting.values() if not mark}
            with suppress(StoreError):
                marks = await self._recorder.database.run(queries.marks, keys, ids)
                for changed, (name, mark) in waiting.items():
                    if marks.get(name) != mark:
                        changed.set()
            await self._recorder.next_write(POLL_S)
