"""Gathers a worker's changes in memory and writes them in batches, so that no call waits."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Protocol

from streamguard.output.events import Event
from streamguard.server.metrics import Metrics
from streamguard.server.store.database import Database
from streamguard.server.store.writing import Batch, Entry, Order, Snapshot, Worker, exchange

BATCH_S = 0.25
GATHER_S = 0.02  # even urgent changes share a transaction
REFRESH_S = 2  # of a live call whose labels have not changed
HEARTBEAT_S = 4
SLOW_S = 2  # after a write has taken this long, alerts stop waiting to be stored
RETRY_S = 1
MOST_PASSING = 20_000  # events
MOST_WAITING = 10_000  # calls; as many again may wait if they alerted
MOST_WAITING_SAMPLES = 50_000_000


class LiveCall(Protocol):
    key: str

    def snapshot(self) -> Snapshot: ...

    def pause(self, channel: int | None, paused: bool) -> None: ...


class Recorder:
    def __init__(self, database: Database, worker: Worker, metrics: Metrics) -> None:
        self.database = database
        self.worker = worker
        self.on_problem: Callable[[str], None] = lambda problem: None
        self.problem: str | None = None
        """Why nothing is being stored, if so."""
        self.well_since = -float("inf")
        """When the last problem ended, on the monotonic clock."""
        self._metrics = metrics
        self._unsent = metrics.unsent.labels("store")
        self._live: dict[str, LiveCall] = {}
        self._changed: set[str] = set()
        self._stale: set[str] = set()
        self._left_out: set[str] = set()  # calls whose alerts have no record to belong to
        self._batch = Batch()
        self._samples = 0
        self._urgent = asyncio.Event()
        self._waiters: list[asyncio.Future[bool]] = []
        self._written = asyncio.Event()
        metrics.store_up.set_function(lambda: self.problem is None)
        metrics.store_waiting.set_function(lambda: len(self._batch.snapshots))

    def follow(self, call: LiveCall) -> None:
        self._live[call.key] = call
        self.changed(call.key)

    def changed(self, key: str, soon: bool = True) -> None:
        if key in self._live:
            (self._changed if soon else self._stale).add(key)

    def add(self, event: Event) -> None:
        """An event that is kept only long enough to reach other workers' readers."""
        if not self.problem and len(self._batch.entries) < MOST_PASSING:
            self._batch.entries.append(Entry(event))

    def keep(self, event: Event) -> None:
        """An event of a live call that lasts as long as its record, and goes to the webhook."""
        if len(self._batch.snapshots) < MOST_WAITING * 2:
            self._batch.entries.append(Entry.lasting(event))
        else:
            self._unsent.inc()
        self.changed(event["key"])

    def finish(self, snapshot: Snapshot, events: Sequence[Event]) -> None:
        """A call's last changes and last events."""
        key, batch = snapshot.record["key"], self._batch
        self._live.pop(key, None)
        # One that is already stored as live must not stay so.
        if snapshot.is_first and len(batch.snapshots) >= MOST_WAITING * (
            1 + snapshot.record["alerted"]
        ):
            if snapshot.record["alerted"]:
                self._left_out.add(key)
            return self._unsent.inc(len(events))
        self._samples += sum(clip.samples.size for clip in snapshot.clips.values())
        if self._samples > MOST_WAITING_SAMPLES:
            self._unsent.inc(len(snapshot.clips))
            snapshot.clips = {}
        batch.snapshots.append(snapshot)
        batch.entries += map(Entry.lasting, events)

    async def stored(self) -> bool:
        """Wait until everything so far is in the database, or else until it proves unwell."""
        if self.problem:
            return False
        self._waiters.append(waiter := asyncio.Future[bool]())
        self._urgent.set()
        return await waiter

    async def next_write(self, timeout_s: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                await self._written.wait()

    async def drain(self, timeout_s: float) -> bool:
        """As `stored`, but gives an unwell database this long to recover."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while not await self.stored():
                    await self.next_write(timeout_s)
                return True
        return False

    async def run(self) -> None:
        refresh_at = beat_at = 0.0
        while True:
            if (now := time.monotonic()) >= refresh_at:
                self._changed |= self._stale
                self._stale, refresh_at = set(), now + REFRESH_S
            if now >= beat_at:
                self._batch.heartbeat, beat_at = True, now + HEARTBEAT_S
            self._urgent.clear()
            if self._live or self._waiters or self._batch != Batch():
                await self._write_batch()
            await asyncio.sleep(GATHER_S)
            with suppress(TimeoutError):
                async with asyncio.timeout(BATCH_S - GATHER_S):
                    await self._urgent.wait()

    async def _write_batch(self) -> None:
        batch, self._batch, self._samples = self._batch, Batch(), 0
        waiters, self._waiters = self._waiters, []
        batch.snapshots += [self._live[key].snapshot() for key in self._changed & self._live.keys()]
        self._changed = set()
        if self._left_out:
            batch.entries = [e for e in batch.entries if e.event.get("key") not in self._left_out]
            self._left_out = set()
        while (orders := await self._attempt(batch, waiters)) is None:
            await asyncio.sleep(RETRY_S)
        if self.problem:
            self.problem, self.well_since = None, time.monotonic()
        _answer(waiters, True)
        self._written.set()
        self._written = asyncio.Event()
        for order in orders:
            if call := self._live.get(order.call):
                call.pause(order.channel, order.paused)
            self._batch.obeyed.append(order.id)
            self._urgent.set()

    async def _attempt(
        self, batch: Batch, waiters: list[asyncio.Future[bool]]
    ) -> list[Order] | None:
        writing = self.database.start(exchange, self.worker, batch)
        try:
            await asyncio.wait([writing], timeout=SLOW_S)
            if not writing.done():
                self._fail(f"the store has not answered for {SLOW_S:g} s", waiters)
            return await writing
        except Exception as error:  # whatever it is, alerts must not be left waiting
            self._fail(str(error), waiters)
            return None
        finally:
            writing.cancel()

    def _fail(self, problem: str, waiters: list[asyncio.Future[bool]]) -> None:
        self._metrics.store_failures.inc()
        is_new, self.problem = not self.problem, problem
        _answer(waiters + self._waiters, False)
        if is_new:
            self.on_problem(f"{problem}; calls are still scored, and are stored when it is back")


def _answer(waiters: list[asyncio.Future[bool]], stored: bool) -> None:
    for waiter in waiters:
        if not waiter.done():
            waiter.set_result(stored)
