"""One direction of a call."""

import time
from collections.abc import Callable
from typing import Literal

from streamguard.audio.samples import Samples
from streamguard.engine.pool import PooledStream
from streamguard.engine.smoother import SPEECH_TO_ACCUSE_S
from streamguard.errors import ProtocolError
from streamguard.output.events import events
from streamguard.results import Verdict
from streamguard.server.calls.clips import Clips
from streamguard.server.calls.pace import Pace, explain
from streamguard.server.config import CallSettings
from streamguard.server.metrics import Metrics
from streamguard.server.store.records import Record
from streamguard.server.store.writing import Point

Role = Literal["caller", "agent"]

PART_POINTS = 40  # a timeline is stored in parts, of which only the last is written again
WRONG_FORMAT = "the audio is not in its stated format"


def usual_role(channel: int) -> Role:
    return "agent" if channel else "caller"


class Leg:
    def __init__(
        self,
        stream: PooledStream,
        channel: int,
        settings: CallSettings,
        metrics: Metrics,
        began: float,
        warn: Callable[[str], None],
    ) -> None:
        self.stream = stream
        self.channel = channel
        self.sample_rate = stream.sample_rate
        self.role = usual_role(channel)
        self.paused = False
        self.clips = Clips(self.sample_rate) if settings.keep_audio == "alerts" else None
        self._limits = settings.limits
        self._both_legs = settings.legs == "all"
        self._metrics = metrics
        self._began = began
        self._warn = warn
        self._clock = self._paused = 0  # in samples
        self._fed = False
        self._pace: Pace | None = Pace()
        self._misformatted = False
        self._highest: float | None = None
        self._latest: Verdict | None = None
        self._points: list[Point] = []
        self._first_part = 0

    def audio(self, samples: Samples) -> None:
        now, start = time.monotonic(), self._clock
        if not self._advance(samples.size, now):
            return
        dropped_s = self.stream.dropped_s
        self.stream.push(samples)
        if self.stream.dropped_s > dropped_s:
            self._metrics.dropped.inc(self.stream.dropped_s - dropped_s)
        if self.clips:
            self.clips.add(start, samples)
        if self._pace and (ratio := self._pace.add(samples.size / self.sample_rate, now)):
            self._doubt_format(ratio)

    def gap(self, count: int, lost: bool = True, cause: str = "audio did not arrive") -> None:
        """Samples that were lost or, if not, that were silent and not sent."""
        now = time.monotonic()
        if self._advance(count, now):
            self.stream.skip(count, lost, cause=cause)
            self._metrics.lost.inc(lost * count / self.sample_rate)
            if self._pace:
                self._pace.add(count / self.sample_rate, now)

    @property
    def is_scored(self) -> bool:
        return self._fed or self._both_legs or self.role == "caller"

    def close(self, cause: str | None) -> None:
        """With a cause, the call goes on unheard."""
        self.stream.close(cause=WRONG_FORMAT if self._misformatted else cause)

    def note(self, verdict: Verdict) -> None:
        self._latest = verdict
        score = verdict.spoof_score
        if score is not None and self.stream.summary.speech_s >= SPEECH_TO_ACCUSE_S:
            self._highest = score if self._highest is None else max(self._highest, score)
        self._points.append((round(verdict.end_s, 2), verdict.label, score and round(score, 2)))
        if self.clips:
            self.clips.scored_until(verdict.end_s)

    def record(self) -> Record:
        (summary,) = events("", self.stream.summary)
        del summary["type"], summary["source"]
        return summary | {
            "role": self.role,
            "paused": self.paused,
            "paused_s": round(self._paused / self.sample_rate, 2),
            "highest_score": self._highest and round(self._highest, 4),
            "latest_label": self._latest and self._latest.label,
        }

    def take_timeline(self) -> dict[int, list[Point]]:
        """The parts that may have changed since the last time."""
        starts = range(0, len(self._points), PART_POINTS)
        parts = [self._points[start : start + PART_POINTS] for start in starts]
        first, whole = self._first_part, len(self._points) // PART_POINTS
        self._first_part += whole
        del self._points[: whole * PART_POINTS]
        return dict(enumerate(parts, first))

    def _room_s(self, now: float) -> float:
        allowed_s = self._limits.burst_s + self._limits.speed * (now - self._began)
        return allowed_s - self._clock / self.sample_rate

    def _advance(self, count: int, now: float) -> bool:
        """Move the clock, and say whether these samples are to be scored."""
        if count / self.sample_rate > self._room_s(now):
            raise ProtocolError(
                f"audio came over {self._limits.burst_s:g} s ahead of {self._limits.speed:g} times "
                "real time; pace it, or upload recordings to /scan"
            )
        self._clock += count
        if not (self._both_legs or self.role == "caller"):
            return False
        self._fed = True
        if self.paused:
            self._paused += count
            self.stream.skip(count, lost=False)
        return not self.paused

    def _doubt_format(self, ratio: float) -> None:
        self._pace = None
        # A recording may be played fast on purpose; then its speech is still found.
        self._misformatted = ratio < 1 or not self.stream.summary.speech_s
        self._warn(explain(ratio))
