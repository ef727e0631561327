"""One call, from its admission to its summaries."""

import asyncio
import math
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from streamguard.errors import ProtocolError
from streamguard.output.events import Event, error_event, events
from streamguard.results import Summary
from streamguard.server.calls.leg import Leg, Role
from streamguard.server.calls.tags import Tags, merged
from streamguard.server.store.records import (
    Record,
    State,
    failure_event,
    new_key,
    overall_label,
    timestamp,
)
from streamguard.server.store.writing import Snapshot

if TYPE_CHECKING:
    from streamguard.server.calls.board import Switchboard

LONGEST_MESSAGE = 500
MOST_LISTED_ALERTS = 100
ALERT_FIELDS = ("time", "channel", "role", "start_s", "end_s", "spoof_score", "spoof_probability")

Listener = Callable[[Event], None]


class Call:
    """A test's events go only to its own listener, and nothing of it is kept."""

    def __init__(
        self,
        board: Switchboard,
        call_id: str,
        protocol: str,
        listener: Listener | None = None,
        is_test: bool = False,
    ) -> None:
        self.id = call_id
        self._started = time.time()
        self.key = new_key(self._started)
        self.tags: dict[str, str] = {}
        self._board = board
        self._protocol = protocol
        self._listener = listener
        self._is_test = is_test
        self._recorder = None if is_test else board.recorder
        self._began = time.monotonic()
        self._state: State = "live"
        self._ended_at: str | None = None
        self._message: str | None = None
        self._is_cut_off = False
        self._legs: dict[int, Leg] = {}
        self._paused: dict[int | None, bool] = {None: False}  # by channel; None is the rest
        self._alerts: list[Record] = []
        self._relays: list[asyncio.Task[bool]] = []
        self._ending: asyncio.Task[None] | None = None
        self._is_new = self._retagged = True

    def tag(self, tags: Tags) -> None:
        if (new := merged(self.tags, tags)) != self.tags:
            self.tags, self._retagged = new, True
            self._changed()

    def leg(self, channel: int, sample_rate: int, role: Role | None = None) -> Leg:
        """The leg with this number, opened on first use. By default 0 is the caller's."""
        if not (leg := self._legs.get(channel)):
            board = self._board
            stream = board.pool.stream(sample_rate, channel)
            leg = Leg(stream, channel, board.settings, board.metrics, self._began, self._warn)
            leg.paused = self._paused.get(channel, self._paused[None])
            self._legs[channel] = leg
            self._relays.append(asyncio.create_task(self._relay(leg)))
            self._changed()
        if leg.sample_rate != sample_rate:
            raise ProtocolError(
                f"the rate changed from {leg.sample_rate} to {sample_rate} Hz; keep to one"
            )
        if role and role != leg.role:
            leg.role = role
            self._changed()
        return leg

    def pause(self, channel: int | None, paused: bool) -> None:
        """Stop or start scoring one leg, or all, including any that has yet to open."""
        self._paused = ({} if channel is None else self._paused) | {channel: paused}
        for leg in self._legs.values():
            leg.paused = self._paused.get(leg.channel, self._paused[None])
        self._changed()

    def cut_off(self, error: Exception | str) -> None:
        """Say why the call is ending without a hang-up; `end` must still follow."""
        if not self._is_cut_off:
            self._is_cut_off, self._message = True, str(error)[:LONGEST_MESSAGE]

    async def end(self) -> None:
        """Score what is left, and publish a summary for each leg."""
        if not self._ending:
            if self._board.closing:
                self.cut_off("the server was stopped; the rest of the call was not screened")
            cause = (self._message or "").partition(";")[0] if self._is_cut_off else None
            for leg in self._legs.values():
                leg.close(cause)
            self._ending = asyncio.create_task(self._finish())
        await asyncio.shield(self._ending)

    def refuse(self, error: Exception | str) -> None:
        """End a call that was never admitted."""
        self.cut_off(error)
        for event in self._conclude("refused", []):
            self._publish(event)

    def record(self) -> Record:
        legs = [leg.record() for _, leg in sorted(self._legs.items()) if leg.is_scored]
        return {
            "source": self.id,
            "key": self.key,
            "state": self._state,
            "started_at": timestamp(self._started),
            "ended_at": self._ended_at,
            "protocol": self._protocol,
            "model": self._board.model,
            "thresholds": self._board.thresholds,
            "tags": self.tags,
            "label": overall_label(self._state, legs),
            "alerted": bool(self._alerts),
            "message": self._message,
            "legs": legs,
            "alerts": list(self._alerts),
        }

    def snapshot(self) -> Snapshot:
        snapshot = Snapshot(self.record(), self._is_new, self._retagged)
        self._is_new = self._retagged = False
        for channel, leg in self._legs.items():
            for part, points in leg.take_timeline().items():
                snapshot.timeline[channel, part] = points
            if leg.clips:
                snapshot.clips |= leg.clips.take()
        return snapshot

    async def _relay(self, leg: Leg) -> bool:
        """Whether the leg was scored to its end."""
        label = leg.stream.summary.label
        try:
            async for verdict in leg.stream:
                self._board.metrics.delay.observe(leg.stream.delay_s)
                event, *alerts = (self._stamped(e, leg.role) for e in events(self.id, verdict))
                if self._recorder:
                    self._recorder.add(event)
                self._publish(event)
                for alert in alerts:
                    self._list_alert(alert, leg)
                leg.note(verdict)
                self._changed(soon=label != (label := leg.stream.summary.label))
                for alert in alerts:
                    await self._announce([alert])
        except Exception as error:
            self.cut_off(message := f"scoring failed: {error}")
            self._warn(message)
            return False
        return True

    def _list_alert(self, alert: Event, leg: Leg) -> None:
        if (number := len(self._alerts)) < MOST_LISTED_ALERTS:
            audio_from_s = leg.clips and leg.clips.begin(number, alert["end_s"])
            listed = {name: alert[name] for name in ALERT_FIELDS}
            self._alerts.append(listed | {"audio_from_s": audio_from_s})
        if self._recorder:
            self._recorder.keep(alert)

    async def _finish(self) -> None:
        try:
            whole = await asyncio.gather(*self._relays)
            legs = [leg for leg, ok in zip(self._legs.values(), whole, strict=True) if ok]
            summaries = [(leg.stream.summary, leg.role) for leg in legs if leg.is_scored]
            if not summaries and all(whole):
                summaries = [(Summary("no_speech", None, 0, 0.0, 0.0, 1.0, 0), "caller")]
            for leg in self._legs.values():
                if leg.clips:
                    leg.clips.scored_until(math.inf)
            last = [self._stamped(events(self.id, s)[0], role) for s, role in summaries]
            await self._announce(
                self._conclude("interrupted" if self._is_cut_off else "ended", last)
            )
        finally:
            self._board.calls.discard(self)

    def _conclude(self, state: State, summaries: list[Event]) -> list[Event]:
        """Hand the record to the store, and give the call's last events."""
        self._state, self._ended_at = state, timestamp(now := time.time())
        snapshot = self.snapshot()
        last = [failure_event(snapshot.record, now)] if self._is_cut_off else []
        last += [summary | {"state": state} for summary in summaries]
        if self._recorder:
            self._recorder.finish(snapshot, last)
        return last

    async def _announce(self, new: list[Event]) -> None:
        """Once they are stored. An unwell store must not silence an alert, which then says so."""
        stored = not self._recorder or await self._recorder.stored()
        for event in new:
            self._publish(event if stored else event | {"stored": False})

    def _warn(self, message: str) -> None:
        """Something is wrong with a call that goes on."""
        self._message = self._message or message
        event = error_event(self.id, message) | {"time": timestamp(time.time()), "key": self.key}
        event |= {"state": "live", "tags": self.tags}
        if self._recorder:
            self._recorder.keep(event)
        self._publish(event)

    def _stamped(self, event: Event, role: Role) -> Event:
        event.update(time=timestamp(time.time()), key=self.key, model=self._board.model, role=role)
        if event["type"] != "verdict":
            event.update(protocol=self._protocol, tags=self.tags)
        return event

    def _changed(self, soon: bool = True) -> None:
        if self._recorder:
            self._recorder.changed(self.key, soon)

    def _publish(self, event: Event) -> None:
        if self._is_test:
            event["test"] = True
        else:
            self._board.publish(event)
        # A protocol has its own way to say why it ends a call.
        if self._listener and (event["type"] != "error" or event["state"] == "live"):
            self._listener(event)
