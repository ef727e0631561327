"""Every live call, and who is let in."""

import time
from contextvars import ContextVar
from typing import NamedTuple

from streamguard.engine.core import Engine
from streamguard.engine.pool import Pool
from streamguard.errors import BusyError, ProtocolError
from streamguard.output.events import Event, error_event
from streamguard.server.calls.call import Call, Listener
from streamguard.server.calls.tags import Tags
from streamguard.server.config import CallSettings
from streamguard.server.metrics import Metrics
from streamguard.server.store.recorder import Recorder
from streamguard.server.store.records import timestamp

LONGEST_ID = 256


class Arrival(NamedTuple):
    """What the HTTP request that brought a call means for it, whatever its protocol."""

    is_test: bool = False
    may_read: bool = True


ARRIVAL = ContextVar("arrival", default=Arrival())  # noqa: B039 (a tuple)


class Switchboard:
    """Listeners get every event of this worker, and must not wait."""

    def __init__(self, pool: Pool, engine: Engine, settings: CallSettings) -> None:
        self.pool = pool
        self.settings = settings
        self.metrics = Metrics()
        self.recorder: Recorder | None = None
        self.model = engine.version
        self.thresholds = engine.calibration.model_dump(include={"spoof_at", "genuine_at"})
        self.listeners: list[Listener] = []
        self.calls: set[Call] = set()
        self.closing = False
        self.metrics.live_calls.set_function(lambda: len(self.calls))

    def refusal(self) -> str | None:
        """Why a new call would be refused, if it would."""
        if self.closing:
            return "closing"
        if len(self.calls) >= self.settings.limits.calls:
            return "full"
        return "overloaded" if self.pool.overloaded else None

    def check_room(self) -> None:
        if reason := self.refusal():
            self.metrics.refusals.labels(reason).inc()
            raise BusyError(
                f"the server is {reason}, at {len(self.calls)} of {self.settings.limits.calls} "
                "calls; try another server"
            )

    def open(
        self,
        call_id: str,
        protocol: str,
        listener: Listener | None = None,
        tags: Tags | None = None,
    ) -> Call:
        """Admit a call. One for which there is no room is recorded, and raises BusyError."""
        if not 0 < len(call_id) <= LONGEST_ID:
            raise ProtocolError(f"the call id has {len(call_id)} characters; use 1 to {LONGEST_ID}")
        try:
            self.check_room()
        except BusyError as error:
            self.refuse(call_id, protocol, error, tags)
            raise
        is_test, may_read = ARRIVAL.get()
        call = Call(self, call_id, protocol, listener if may_read else None, is_test)
        call.tag(tags or {})
        self.calls.add(call)
        if not is_test:
            self.metrics.calls.labels(protocol).inc()
            if self.recorder:
                self.recorder.follow(call)
        return call

    def refuse(
        self, call_id: str, protocol: str, error: Exception | str, tags: Tags | None = None
    ) -> None:
        """Record a call that was never opened, and so went unscreened."""
        call = Call(self, call_id[:LONGEST_ID] or protocol, protocol, is_test=ARRIVAL.get().is_test)
        call.tag(tags or {})
        call.refuse(error)

    def publish(self, event: Event) -> None:
        self.metrics.count(event)
        for listener in self.listeners:
            listener(event)

    def report(self, source: str, error: Exception | str) -> None:
        """An error that belongs to no call's record."""
        event = error_event(source, error) | {"time": timestamp(time.time())}
        if self.recorder:
            self.recorder.add(event)
        self.publish(event)
