"""The session layer under every protocol: admission, one stream for each leg, and events."""

import asyncio
import time
from collections.abc import Callable, Mapping
from typing import Literal

from streamguard.audio.samples import Samples
from streamguard.engine.pool import Pool, PooledStream
from streamguard.errors import BusyError, ProtocolError
from streamguard.output.events import Event, error_event, events
from streamguard.results import Summary
from streamguard.server.config import Limits
from streamguard.server.metrics import Metrics

LONGEST_ID = 256

Listener = Callable[[Event], None]
Role = Literal["caller", "agent"]
Tags = Mapping[str, object]


class Switchboard:
    """Every live call, and everything that listens to their events. Listeners must not wait."""

    def __init__(self, pool: Pool, limits: Limits) -> None:
        self.pool = pool
        self.limits = limits
        self.metrics = Metrics()
        self.listeners: list[Listener] = []
        self.calls: set[Call] = set()
        self.closing = False
        self.metrics.live_calls.set_function(lambda: len(self.calls))

    def refusal(self) -> str | None:
        """Why a new call would be refused, if it would."""
        if self.closing:
            return "closing"
        if len(self.calls) >= self.limits.calls:
            return "full"
        return "overloaded" if self.pool.overloaded else None

    def check_room(self) -> None:
        if reason := self.refusal():
            self.metrics.refusals.labels(reason).inc()
            raise BusyError(
                f"the server is {reason}, at {len(self.calls)} of {self.limits.calls} calls; "
                "try another server"
            )

    def open(
        self,
        call_id: str,
        protocol: str,
        listener: Listener | None = None,
        tags: Tags | None = None,
    ) -> "Call":
        """Admit a call. One for which there is no room is recorded, and raises BusyError."""
        if not 0 < len(call_id) <= LONGEST_ID:
            raise ProtocolError(f"the call id has {len(call_id)} characters; use 1 to {LONGEST_ID}")
        try:
            self.check_room()
        except BusyError as error:
            self.refuse(call_id, protocol, error, tags)
            raise
        self.metrics.calls.labels(protocol).inc()
        self.calls.add(call := Call(self, call_id, listener))
        call.tag(tags or {})
        return call

    def refuse(
        self, call_id: str, protocol: str, error: Exception | str, tags: Tags | None = None
    ) -> None:
        """Record a call that was never opened, and so went unscreened."""
        self.report(call_id[:LONGEST_ID] or protocol, error)

    def publish(self, event: Event) -> None:
        self.metrics.events.labels(event["type"]).inc()
        for listener in self.listeners:
            listener(event)

    def report(self, source: str, error: Exception | str) -> None:
        self.publish(error_event(source, error))


class Leg:
    """One direction of a call."""

    def __init__(self, board: Switchboard, stream: PooledStream, began: float) -> None:
        self.stream = stream
        self.sample_rate = stream.sample_rate
        self.role: Role = "caller"
        self._board = board
        self._began = began
        self._clock_s = 0.0

    def audio(self, samples: Samples) -> None:
        self._advance(samples.size)
        dropped_s = self.stream.dropped_s
        self.stream.push(samples)
        if self.stream.dropped_s > dropped_s:
            self._board.metrics.dropped.inc(self.stream.dropped_s - dropped_s)

    def gap(self, count: int, lost: bool = True) -> None:
        self._advance(count)
        self.stream.skip(count, lost)
        self._board.metrics.lost.inc(lost * count / self.stream.sample_rate)

    @property
    def room_s(self) -> float:
        """How much further the clock may go just now."""
        limits = self._board.limits
        return limits.burst_s + limits.speed * (time.monotonic() - self._began) - self._clock_s

    def _advance(self, count: int) -> None:
        seconds, limits = count / self.stream.sample_rate, self._board.limits
        if seconds > self.room_s:
            raise ProtocolError(
                f"audio came over {limits.burst_s:g} s ahead of {limits.speed:g} times real time; "
                "pace it, or upload recordings to /scan"
            )
        self._clock_s += seconds


class Call:
    def __init__(self, board: Switchboard, call_id: str, listener: Listener | None) -> None:
        self.id = call_id
        self.tags: dict[str, str] = {}
        self._board = board
        self._listener = listener
        self._began = time.monotonic()
        self._legs: dict[int, Leg] = {}
        self._relays: list[asyncio.Task[None]] = []

    def tag(self, tags: Tags) -> None:
        self.tags |= {key: str(value) for key, value in tags.items()}

    def cut_off(self, error: Exception | str) -> None:
        """Say why the call is ending without a hang-up; `end` must still follow."""
        self._board.report(self.id, error)

    def leg(self, channel: int, sample_rate: int, role: Role | None = None) -> Leg:
        """The leg with this number, opened on first use. By default 0 is the caller's."""
        if not (leg := self._legs.get(channel)):
            stream = self._board.pool.stream(sample_rate, channel)
            self._legs[channel] = leg = Leg(self._board, stream, self._began)
            leg.role = "agent" if channel else "caller"
            self._relays.append(asyncio.create_task(self._relay(stream)))
        if leg.stream.sample_rate != sample_rate:
            raise ProtocolError(
                f"the rate changed from {leg.stream.sample_rate} to {sample_rate} Hz; keep to one"
            )
        leg.role = role or leg.role
        return leg

    async def end(self) -> None:
        """Score what is left, and publish a summary for each leg."""
        for leg in self._legs.values():
            leg.stream.close()
        try:
            await asyncio.shield(asyncio.gather(*self._relays))
            if not self._legs:
                self._publish(events(self.id, Summary("no_speech", None, 0, 0.0, 0.0, 1.0, 0)))
        finally:
            self._board.calls.discard(self)

    async def _relay(self, stream: PooledStream) -> None:
        try:
            async for verdict in stream:
                self._board.metrics.delay.observe(stream.delay_s)
                self._publish(events(self.id, verdict))
        except Exception as error:
            self._publish([error_event(self.id, f"scoring failed: {error}")])
        else:
            self._publish(events(self.id, stream.summary))

    def _publish(self, new: list[Event]) -> None:
        for event in new:
            self._board.publish(event)
            if self._listener:
                self._listener(event)
