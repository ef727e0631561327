"""Events on their way to a reader that may be slow."""

import asyncio
from collections.abc import AsyncIterator

from streamguard.output.events import Event
from streamguard.server.metrics import Metrics

CAPACITY = 4000


def has_room(waiting: int, event: Event) -> bool:
    """Verdicts may fill only half of a queue, which leaves room for alerts and summaries."""
    return waiting < (CAPACITY // 2 if event["type"] == "verdict" else CAPACITY)


class Outbox:
    """A bounded queue that counts what it has to leave out."""

    def __init__(self, metrics: Metrics, output: str) -> None:
        self._queue = asyncio.Queue[Event | None]()
        self.unsent = metrics.unsent.labels(output)

    def put(self, event: Event) -> None:
        if has_room(self._queue.qsize(), event):
            self._queue.put_nowait(event)
        else:
            self.unsent.inc()

    def close(self) -> None:
        """Readers stop once they have had everything so far."""
        self._queue.put_nowait(None)

    async def get(self) -> Event | None:
        return await self._queue.get()

    async def __aiter__(self) -> AsyncIterator[Event]:
        while event := await self.get():
            yield event
        self.close()  # for the next reader
