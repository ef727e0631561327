"""Ending calls from code that cannot wait for their summaries."""

import asyncio

from streamguard.server.calls import Call


class Endings:
    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()

    def add(self, call: Call) -> None:
        self._tasks.add(task := asyncio.create_task(call.end()))
        task.add_done_callback(self._tasks.discard)

    async def wait(self) -> None:
        await asyncio.gather(*self._tasks)
