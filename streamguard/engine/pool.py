"""Many live streams under asyncio, scored in batches off the loop."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby
from typing import Self

import numpy as np

from streamguard.audio.pcm import decode
from streamguard.audio.samples import Samples, as_float32, check_samples, silence
from streamguard.audio.timing import BLOCK_S, SAMPLE_RATE
from streamguard.detector import Detector
from streamguard.engine.stream import Stream, score_queued
from streamguard.errors import StreamguardError
from streamguard.results import Summary, Verdict

ROUND_S = 0.08  # between batches, when the worker keeps up
CATCH_UP_S = 8  # of audio per round, shared by the streams that are behind
BACKLOG_S = 120
BACKLOG_RATE = 48_000  # at higher rates the backlog is shorter, not larger
OVERLOADED_ROUND_S = 0.4
SMALLEST_SHARE = 16  # streams worth a thread


@dataclass(slots=True)
class _Part:
    samples: Samples
    lost: bool
    is_gap: bool  # its zeros take no memory


_Work = list[tuple[Stream, list[_Part], bool]]  # a stream, its audio, and whether it ends


class PooledStream:
    """A stream whose `push` never waits. Its verdicts come from `async for`."""

    def __init__(self, stream: Stream) -> None:
        self.sample_rate = stream.sample_rate
        self.summary: Summary = stream.summary
        """As of the latest verdict; final once the verdicts have ended."""
        self.dropped_s = 0.0
        """Audio given up because more than BACKLOG_S was waiting."""
        self.delay_s = 0.0
        """How long the latest scored audio had waited."""
        self._stream = stream
        self._inbox: deque[tuple[float, _Part]] = deque()
        self._waiting = 0
        self._closed = False
        self._outbox = asyncio.Queue[Verdict | Exception | None]()

    def push(self, samples: Samples | bytes, encoding: str = "s16le") -> None:
        """Take an array as `Stream.push` does, or bytes in one of `decode`'s encodings."""
        samples = decode(samples, encoding) if isinstance(samples, bytes) else samples
        check_samples(samples)
        if self._waiting + samples.size > BACKLOG_S * min(self.sample_rate, BACKLOG_RATE):
            self.dropped_s += samples.size / self.sample_rate
            return self.skip(samples.size)
        self._add(_Part(samples.copy(), lost=False, is_gap=False))
        self._waiting += samples.size

    def skip(self, count: int, lost: bool = True) -> None:
        """Move the clock over `count` samples that were lost, or that were silent and not sent."""
        self._add(_Part(silence(count), lost, is_gap=True))

    def close(self) -> None:
        """No more audio will come: the tail is scored, and then the verdicts end."""
        self._closed = True

    async def __aiter__(self) -> AsyncIterator[Verdict]:
        while isinstance(item := await self._outbox.get(), Verdict):
            yield item
        self._outbox.put_nowait(item)  # so that a second loop ends too
        if item:
            raise item

    def _add(self, part: _Part) -> None:
        if self._closed:
            raise StreamguardError("this stream is closed; open another with pool.stream()")
        if part.samples.size:
            self._inbox.append((time.monotonic(), part))

    def _take(self, seconds: float) -> list[_Part]:
        parts, room = [], round(seconds * self.sample_rate)
        while self._inbox and room:
            part = self._inbox[0][1]
            taken, part.samples = part.samples[:room], part.samples[room:]
            parts.append(_Part(taken, part.lost, part.is_gap))
            room -= taken.size
            self._waiting -= 0 if part.is_gap else taken.size
            if not part.samples.size:
                self._inbox.popleft()
        return parts


class Pool:
    """Use it in `async with`; leaving finishes every stream that is still open.

    With several `threads`, each round's batch is split between them. That suits a busy machine
    better than torch's own threads, which wait for each other at every operation.
    """

    def __init__(self, detector: Detector, threads: int = 1) -> None:
        self._threads = threads
        self._detector = detector
        self._streams: list[PooledStream] = []
        self._round_s = 0.0
        self._running = False

    async def __aenter__(self) -> Self:
        self._running = True
        self._task = asyncio.create_task(self._run())
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._running = False
        for stream in self._streams:
            stream.close()
        await self._task

    def stream(self, sample_rate: int = SAMPLE_RATE, channel: int = 0) -> PooledStream:
        if not self._running:
            raise StreamguardError(
                "the pool is not running; use `async with Pool(detector) as pool`"
            )
        self._streams.append(stream := PooledStream(self._detector.stream(sample_rate, channel)))
        return stream

    @property
    def overloaded(self) -> bool:
        """Whether another stream would make the verdicts of the others late."""
        return self._round_s > OVERLOADED_ROUND_S

    async def _run(self) -> None:
        with ThreadPoolExecutor(self._threads, "streamguard") as worker:
            while self._running or self._streams:
                began = time.monotonic()
                behind = await self._round(worker)
                taken_s = time.monotonic() - began
                self._round_s += 0.1 * (taken_s - self._round_s)
                await asyncio.sleep(0 if behind else max(ROUND_S - taken_s, 0))

    async def _round(self, worker: ThreadPoolExecutor) -> bool:
        """Score a fair share of each stream's audio, and say whether any was left over."""
        due = {
            s: s._inbox[0][0] if s._inbox else time.monotonic()
            for s in self._streams
            if s._inbox or s._closed
        }
        if not due:
            return False
        parts = {stream: stream._take(BLOCK_S) for stream in due}
        for stream in (behind := [stream for stream in due if stream._inbox]):
            parts[stream] += stream._take(CATCH_UP_S / len(behind))
        left_over = any(stream._inbox for stream in behind)
        ending = {stream for stream in due if stream._closed and not stream._inbox}
        work = [(stream._stream, parts[stream], stream in ending) for stream in due]
        failure = None
        try:
            scored = await self._score_in_shares(worker, work)
        except Exception as error:  # such as a GPU out of memory; later streams may fare better
            failure, ending, scored = error, set(due), [[] for _ in due]
        for (stream, arrived), verdicts in zip(due.items(), scored, strict=True):
            if verdicts or stream in ending:
                stream.summary = stream._stream.summary
                stream.delay_s = time.monotonic() - arrived
            for verdict in verdicts:
                stream._outbox.put_nowait(verdict)
            if stream in ending:
                stream.close()
                stream._outbox.put_nowait(failure)
                self._streams.remove(stream)
        return left_over

    async def _score_in_shares(
        self, worker: ThreadPoolExecutor, work: _Work
    ) -> list[list[Verdict]]:
        size, loop = max(-(-len(work) // self._threads), SMALLEST_SHARE), asyncio.get_running_loop()
        shares = [work[start : start + size] for start in range(0, len(work), size)]
        scored = await asyncio.gather(*(loop.run_in_executor(worker, _score, s) for s in shares))
        return [verdicts for share in scored for verdicts in share]


def _score(work: _Work) -> list[list[Verdict]]:
    for stream, parts, ending in work:
        for lost, run in groupby(parts, lambda part: part.lost):
            stream.queue(np.concatenate([as_float32(part.samples) for part in run]), lost)
        if ending:
            stream.queue_end()
    scored = score_queued([stream for stream, _, _ in work])
    return [[verdict for _, verdict in own] for own in scored]
