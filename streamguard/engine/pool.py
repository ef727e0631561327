"""Many live streams under asyncio, scored in batches off the loop."""

import asyncio
import math
import time
from collections import deque
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self

from streamguard.audio.pcm import decode
from streamguard.audio.samples import Samples, check_samples, silence
from streamguard.audio.timing import BLOCK_S, SAMPLE_RATE
from streamguard.engine.core import Engine
from streamguard.engine.losses import NEVER_ARRIVED
from streamguard.engine.step import Feed, Outcome, Part, StreamState, step
from streamguard.errors import StreamguardError
from streamguard.results import Summary, Verdict

ROUND_S = 0.08  # between batches, when the worker keeps up
CATCH_UP_S = 8  # of audio per round, shared by the streams on top of a block each
BACKLOG_S = 120
BACKLOG_RATE = 48_000  # at higher rates the backlog is shorter, not larger
MOST_LOAD = 0.75  # the share of the time that live audio may keep the worker busy
LOAD_MEMORY_S = 1
FURTHER_THREAD = 1 / 3  # of the first one's worth, at the least, since they share Python's lock
SMALLEST_SHARE_S = 0.03  # of work, to be worth a thread
DROPPED = "scoring fell too far behind"


@dataclass(slots=True)
class _Waiting:
    arrived: float
    end: int  # on the stream's clock
    part: Part
    is_gap: bool  # its zeros take no memory


class _Lane:
    """The queues between one stream's user and the pool. Only the loop's thread touches them."""

    def __init__(self, state: StreamState) -> None:
        self.state = state
        self.inbox = deque[_Waiting]()
        self.outbox = asyncio.Queue[Verdict | Exception | None]()
        self.backlog = 0  # samples
        self.closed = self.begun = False
        self.cut_short: str | None = None
        self.summary = state.summary
        self.delay_s = 0.0
        self._received = 0
        self._block_samples = BLOCK_S * state.sample_rate
        self._block_end = self._block_samples  # of the first block without a verdict

    @property
    def is_due(self) -> bool:
        """Audio waits here until it can give a verdict, which saves a step for every packet."""
        return self.closed or (self._received >= self._block_end and bool(self.inbox))

    @property
    def is_behind(self) -> bool:
        """Whether more than one block is waiting."""
        return self.is_due and self._received >= self._block_end + self._block_samples

    def due_since(self) -> float:
        completing = (entry.arrived for entry in self.inbox if entry.end >= self._block_end)
        return next(completing, time.monotonic())

    def add(self, samples: Samples, loss_cause: str | None, is_gap: bool) -> None:
        if self.closed:
            raise StreamguardError("this stream is closed; open another with pool.stream()")
        if samples.size and not self.state.finished:  # its reader is told of a failure
            self._received += samples.size
            part = Part(samples, loss_cause)
            self.inbox.append(_Waiting(time.monotonic(), self._received, part, is_gap))
            self.backlog += 0 if is_gap else samples.size

    def take(self, seconds: float) -> list[Part]:
        parts, room = [], round(seconds * self.state.sample_rate)
        while self.inbox and room:
            first = self.inbox[0]
            if (part := first.part).samples.size > room:
                first.part = Part(part.samples[room:], part.loss_cause)
                part = Part(part.samples[:room], part.loss_cause)
            else:
                self.inbox.popleft()
            parts.append(part)
            room -= part.samples.size
            self.backlog -= 0 if first.is_gap else part.samples.size
        return parts

    def deliver(self, outcome: Outcome, arrived: float) -> None:
        self._block_end += len(outcome.verdicts) * self._block_samples
        if outcome.verdicts or self.state.finished:
            self.summary = self.state.summary
            self.delay_s = time.monotonic() - arrived
        for verdict in outcome.verdicts:
            self.outbox.put_nowait(verdict)
        if self.state.finished:
            self.inbox.clear()
            self.outbox.put_nowait(outcome.error)


class PooledStream:
    """A stream whose `push` never waits. Its verdicts come from `async for`."""

    def __init__(self, lane: _Lane) -> None:
        self.sample_rate = lane.state.sample_rate
        self.dropped_s = 0.0
        """Audio given up because more than BACKLOG_S was waiting."""
        self._lane = lane

    @property
    def summary(self) -> Summary:
        """As of the latest verdict; final once the verdicts have ended."""
        return self._lane.summary

    @property
    def delay_s(self) -> float:
        """How long the latest scored audio had waited."""
        return self._lane.delay_s

    def push(
        self, samples: Samples | bytes | bytearray | memoryview, encoding: str = "s16le"
    ) -> None:
        """Take an array as `Stream.push` does, or bytes in one of `decode`'s encodings."""
        if isinstance(samples, bytes | bytearray | memoryview):
            samples = decode(bytes(samples), encoding)
        check_samples(samples)
        if self._lane.backlog + samples.size > BACKLOG_S * min(self.sample_rate, BACKLOG_RATE):
            self.skip(samples.size, cause=DROPPED)
            self.dropped_s += samples.size / self.sample_rate
        else:
            self._lane.add(samples.copy(), None, is_gap=False)

    def skip(self, count: int, lost: bool = True, *, cause: str = NEVER_ARRIVED) -> None:
        """Move the clock over `count` samples that were lost, or that were silent and not sent."""
        self._lane.add(silence(count), cause if lost else None, is_gap=True)

    def close(self, *, cause: str | None = None) -> None:
        """No more audio will come: the tail is scored, and then the verdicts end.

        Give a `cause` if the audio goes on, but the rest cannot be heard.
        """
        if not self._lane.closed:
            self._lane.closed, self._lane.cut_short = True, cause

    async def __aiter__(self) -> AsyncIterator[Verdict]:
        while isinstance(item := await self._lane.outbox.get(), Verdict):
            yield item
        self._lane.outbox.put_nowait(item)  # so that a second loop ends too
        if item:
            raise item


class Pool:
    """Use it in `async with`; leaving finishes every stream that is still open.

    With several `threads`, each round's batch is split between them. That suits a busy machine
    better than torch's own threads, which wait for each other at every operation.
    """

    def __init__(self, detector: Engine, threads: int = 1) -> None:
        self._threads = threads
        self._engine = detector
        self._lanes: list[_Lane] = []
        self._load = 0.0
        self._running = False
        self._stream_cost = 0.0

    async def __aenter__(self) -> Self:
        self._stream_cost = await asyncio.to_thread(lambda: self._engine.stream_cost)
        self._running = True
        self._task = asyncio.create_task(self._run())
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._running = False
        for lane in self._lanes:
            lane.closed = True
        await self._task

    def stream(self, sample_rate: int = SAMPLE_RATE, channel: int = 0) -> PooledStream:
        if not self._running:
            raise StreamguardError(
                "the pool is not running; use `async with Pool(detector) as pool`"
            )
        self._lanes.append(lane := _Lane(self._engine.open(sample_rate, channel)))
        return PooledStream(lane)

    @property
    def overloaded(self) -> bool:
        """Whether another stream would make the verdicts of the others late."""
        coming = sum(not lane.begun for lane in self._lanes)
        return self._load + coming * self._stream_load > MOST_LOAD

    @property
    def _stream_load(self) -> float:
        return self._stream_cost / (1 + FURTHER_THREAD * (self._threads - 1))

    async def _run(self) -> None:
        with ThreadPoolExecutor(self._threads, "streamguard") as worker:
            while self._running or self._lanes:
                began = time.monotonic()
                audio_s = await self._round(worker)
                taken_s = time.monotonic() - began
                behind = any(lane.is_behind for lane in self._lanes)
                rest_s = 0 if behind else max(ROUND_S - taken_s, 0)
                self._note_load(taken_s, taken_s + rest_s, audio_s)
                await asyncio.sleep(rest_s)

    def _note_load(self, busy_s: float, period_s: float, audio_s: float) -> None:
        """Audio that is sent faster than it is spoken can wait, and so does not count."""
        live_s = len(self._lanes) * period_s
        load = busy_s / period_s * live_s / max(live_s, audio_s) if live_s else 0
        self._load += (load - self._load) * (1 - math.exp(-period_s / LOAD_MEMORY_S))

    async def _round(self, worker: ThreadPoolExecutor) -> float:
        """Score a fair share of each due stream's audio, and say how many seconds that was."""
        due = {lane: lane.due_since() for lane in self._lanes if lane.is_due}
        feeds, audio_s = [], 0.0
        for lane in due:
            # The mean would show new streams too late to refuse the rest of a rush.
            if not (lane.begun or lane.closed):
                self._load += self._stream_load
            lane.begun = True
            parts = lane.take(BLOCK_S + CATCH_UP_S / len(due))
            feeds.append(Feed(lane.state, parts, lane.closed and not lane.inbox, lane.cut_short))
        outcomes = await self._step_in_shares(worker, feeds)
        for (lane, arrived), outcome in zip(due.items(), outcomes, strict=True):
            lane.deliver(outcome, arrived)
            audio_s += len(outcome.verdicts) * BLOCK_S
        self._lanes = [lane for lane in self._lanes if not lane.state.finished]
        return audio_s

    async def _step_in_shares(self, worker: ThreadPoolExecutor, feeds: list[Feed]) -> list[Outcome]:
        fewest = SMALLEST_SHARE_S / (self._stream_cost * BLOCK_S)
        size = math.ceil(max(len(feeds) / self._threads, fewest, 1))
        shares = [feeds[start : start + size] for start in range(0, len(feeds), size)]
        loop = asyncio.get_running_loop()
        stepped = await asyncio.gather(*(loop.run_in_executor(worker, step, s) for s in shares))
        return [outcome for share in stepped for outcome in share]
