"""Recordings, fed through one stream for each channel."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from streamguard.audio.recording import Recording, open_recording
from streamguard.audio.samples import check_samples
from streamguard.engine.core import Engine
from streamguard.engine.step import Feed, Outcome, Part, StreamState, step
from streamguard.engine.windows import WindowScore
from streamguard.errors import AudioError
from streamguard.recordings.channels import ChannelReader, Portion, Selection
from streamguard.results import Segment, Summary, Verdict


@dataclass(slots=True)
class _Channel:
    state: StreamState
    start_s: float
    cut_short: str | None = None

    def on_file_clock[Timed: (Verdict, Segment)](self, result: Timed) -> Timed:
        if not (shift := self.start_s):
            return result
        return replace(result, start_s=result.start_s + shift, end_s=result.end_s + shift)


class Scan(Iterator[Verdict]):
    """A recording's verdicts as it is read. Once they end, the other results are filled in."""

    def __init__(
        self, engine: Engine, name: str, selection: Selection, recording: Recording | None = None
    ) -> None:
        self.name = name
        self.summaries: list[Summary] = []
        self.segments: list[Segment] = []
        self.damage: str | None = None
        """What is wrong with a recording that could be scored only in part."""
        self.error: AudioError | None = None
        self.progress = 0.0
        self.model = engine.version
        self.feeds = self._feed(engine, selection, recording)
        """For each step, feeds for some channels; `take` is given their outcomes."""
        self._fed: list[_Channel] = []
        self._verdicts: Iterator[Verdict] | None = None  # unstarted, it would keep the scan alive

    def __next__(self) -> Verdict:
        self._verdicts = self._verdicts or self._alone()
        return next(self._verdicts)

    def take(self, outcomes: Sequence[Outcome]) -> list[tuple[WindowScore, Verdict]]:
        """The verdicts of the latest step, in order of time."""
        scored: list[tuple[WindowScore, Verdict]] = []
        for channel, outcome in zip(self._fed, outcomes, strict=True):
            if outcome.error:
                raise outcome.error
            scored += zip(outcome.scores, map(channel.on_file_clock, outcome.verdicts), strict=True)
        return sorted(scored, key=lambda pair: pair[1].end_s)

    def _alone(self) -> Iterator[Verdict]:
        yield from (verdict for _, _, verdict in scan_together([self]))
        if self.error:
            raise self.error

    def _feed(
        self, engine: Engine, selection: Selection, recording: Recording | None
    ) -> Iterator[list[Feed]]:
        channels: dict[int, _Channel] = {}
        try:
            recording = recording or open_recording(self.name)
            reader = ChannelReader(recording, selection)
            end_s = min(recording.expected_s or math.inf, selection.end_s)
            with closing(reader.steps()) as steps:
                for portions in steps:
                    self.progress = min(reader.position_s / end_s, 1)
                    feeds = [_feed_of(portion, channels, engine) for portion in portions]
                    self._fed = [channels[portion.channel] for portion in portions]
                    yield feeds
            if not channels:
                raise AudioError("the chosen channels have no audio there; choose others")
        except AudioError as error:
            self.error = AudioError(f"{self.name}: {error}")
            return
        self._fed = [channels[number] for number in sorted(channels)]
        yield [Feed(channel.state, (), True, channel.cut_short) for channel in self._fed]
        self.damage = recording.damage
        for channel in self._fed:
            if conclusion := channel.state.conclusion:
                self.summaries.append(conclusion.summary)
                self.segments += map(channel.on_file_clock, conclusion.segments)
        self._fed = []


def _feed_of(portion: Portion, channels: dict[int, _Channel], engine: Engine) -> Feed:
    check_samples(portion.samples)
    if not (channel := channels.get(portion.channel)):
        state = engine.open(portion.sample_rate, portion.channel)
        channel = channels[portion.channel] = _Channel(state, portion.start_s)
    if portion.cut_short:
        channel.cut_short = portion.loss_cause
    return Feed(channel.state, [Part(portion.samples, portion.loss_cause)])


def scan_together(scans: Sequence[Scan]) -> Iterator[tuple[Scan, WindowScore, Verdict]]:
    """Run scans in step, so that they share batches. One that fails keeps its `error`."""
    while due := {s: feeds for s in scans if (feeds := next(s.feeds, None)) is not None}:
        outcomes = iter(step([feed for feeds in due.values() for feed in feeds]))
        for scan, feeds in due.items():
            for window, verdict in scan.take([next(outcomes) for _ in feeds]):
                yield scan, window, verdict
