"""Everything found in one recording, in a form that can be sent between processes."""

from dataclasses import dataclass
from typing import Self

from streamguard.engine.segments import Timeline
from streamguard.output.events import Event, error_event, events
from streamguard.recordings.scan import Scan
from streamguard.results import Segment, Summary


@dataclass(frozen=True, slots=True)
class Findings:
    source: str
    summaries: tuple[Summary, ...] = ()
    segments: tuple[Segment, ...] = ()
    timelines: tuple[Timeline, ...] = ()
    damage: str | None = None
    error: str | None = None

    @classmethod
    def of(cls, scan: Scan, source: str) -> Self:
        if scan.error:
            return cls(source, error=source + str(scan.error).removeprefix(scan.name))
        return cls(source, (*scan.summaries,), (*scan.segments,), (*scan.timelines,), scan.damage)

    def conclusions(self) -> list[Event]:
        """An event for each summary, or one for the error."""
        if self.error:
            return [error_event(self.source, self.error)]
        damage = {"damage": self.damage} if self.damage else {}
        return [events(self.source, summary)[0] | damage for summary in self.summaries]

    def events(self) -> list[Event]:
        segments = [events(self.source, segment)[0] for segment in self.segments]
        return segments + self.conclusions()
