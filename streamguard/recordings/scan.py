"""Recordings, fed through one stream for each channel."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from streamguard.audio.files import AudioFile
from streamguard.audio.samples import as_float32, check_samples
from streamguard.audio.source import Source
from streamguard.audio.timing import clock
from streamguard.engine.core import Engine
from streamguard.engine.segments import Timeline
from streamguard.engine.step import Feed, Outcome, Part, StreamState, step
from streamguard.engine.windows import WindowScore
from streamguard.errors import AudioError
from streamguard.recordings.channels import distinct_channels
from streamguard.results import Segment, Summary, Verdict


@dataclass(frozen=True, slots=True)
class Selection:
    """The part of a recording to score. With no channels named, each different one is."""

    channels: Sequence[int] | Literal["mix"] = ()
    start_s: float = 0
    end_s: float = math.inf

    def __post_init__(self) -> None:
        if not 0 <= self.start_s < self.end_s:
            raise AudioError(f"cannot scan from {self.start_s} s to {self.end_s} s; start earlier")


class Scan(Iterator[Verdict]):
    """A recording's verdicts in order of time. Once they end, the other results are filled in."""

    def __init__(
        self, engine: Engine, name: str, selection: Selection, source: Source | None = None
    ) -> None:
        self.name = name
        self.summaries: list[Summary] = []
        self.segments: list[Segment] = []
        self.timelines: list[Timeline] = []
        self.damage: str | None = None
        """What is wrong with a recording that could be scored only in part."""
        self.error: AudioError | None = None
        self.progress = 0.0
        self._engine = engine
        self._selection = selection
        self._streams: list[StreamState] = []
        self.feeds = self._feed(source)
        """For each step, a feed for each channel; `take` is given their outcomes."""
        self._verdicts: Iterator[Verdict] | None = None  # unstarted, it would keep the scan alive

    def __next__(self) -> Verdict:
        self._verdicts = self._verdicts or self._alone()
        return next(self._verdicts)

    def take(self, outcomes: Sequence[Outcome]) -> Iterator[tuple[WindowScore, Verdict]]:
        """The verdicts of one step in order of time, on the recording's own clock."""
        if errors := [outcome.error for outcome in outcomes if outcome.error]:
            raise errors[0]
        shift = self._selection.start_s
        scored = [zip(outcome.scores, outcome.verdicts, strict=True) for outcome in outcomes]
        for moment in zip(*scored, strict=True):
            for window, verdict in moment:
                if shift:
                    verdict = replace(
                        verdict, start_s=verdict.start_s + shift, end_s=verdict.end_s + shift
                    )
                yield window, verdict

    def _alone(self) -> Iterator[Verdict]:
        yield from (verdict for _, _, verdict in scan_together([self]))
        if self.error:
            raise self.error

    def _feed(self, source: Source | None) -> Iterator[list[Feed]]:
        """The results are filled in after the last feeds have been scored."""
        try:
            source = source or AudioFile(Path(self.name))
            self._open_streams(source)
            yield from self._feed_selection(source)
        except AudioError as error:
            self.error = AudioError(f"{self.name}: {error}")
            return
        yield [Feed(stream, last=True) for stream in self._streams]
        self.damage = source.damage
        shift = self._selection.start_s
        for stream in self._streams:
            self.summaries.append(stream.summary)
            for part in stream.conclusion.segments if stream.conclusion else ():
                self.segments.append(
                    replace(part, start_s=part.start_s + shift, end_s=part.end_s + shift)
                )

    def _open_streams(self, source: Source) -> None:
        wanted = self._selection.channels
        channels: Sequence[int] = range(source.channels)
        if wanted == "mix":
            channels = [0]
        elif wanted:
            if absent := set(wanted) - set(channels):
                raise AudioError(
                    f"it has no channel {absent.pop()!r}; choose from 0 to {channels[-1]}"
                )
            channels = sorted(map(int, set(wanted)))
        elif source.channels > 1 and (again := source.reopened()):
            channels = distinct_channels(again, self._selection.end_s)
        self._streams = [self._engine.open(source.sample_rate, n) for n in channels]
        self.timelines = [stream.timeline for stream in self._streams]
        self._channels = channels

    def _feed_selection(self, source: Source) -> Iterator[list[Feed]]:
        # Decoding up to the start is slower than seeking, but exact in every format.
        rate, position = source.sample_rate, 0
        start, end = round(self._selection.start_s * rate), self._selection.end_s * rate
        with closing(source.pieces()) as pieces:
            for piece in pieces:
                size = piece.samples.shape[1]
                samples = piece.samples[
                    :, max(start - position, 0) : round(min(end - position, size))
                ]
                position += size
                self.progress = min(position / min(rate * (source.expected_s or math.inf), end), 1)
                if self._selection.channels == "mix":
                    samples = np.mean(as_float32(samples), axis=0, keepdims=True)
                parts = [Part(samples[n], piece.loss_cause) for n in self._channels]
                for part in parts:
                    check_samples(part.samples)
                yield [Feed(s, [part]) for s, part in zip(self._streams, parts, strict=True)]
                if position >= end:
                    return
        if position <= start:
            raise AudioError(f"it ends at {clock(position / rate)}; choose an earlier start")


def scan_together(scans: Sequence[Scan]) -> Iterator[tuple[Scan, WindowScore, Verdict]]:
    """Run scans in step, so that they share batches. One that fails keeps its `error`."""
    while due := {scan: feeds for scan in scans if (feeds := next(scan.feeds, None))}:
        outcomes = iter(step([feed for feeds in due.values() for feed in feeds]))
        for scan, feeds in due.items():
            for window, verdict in scan.take([next(outcomes) for _ in feeds]):
                yield scan, window, verdict
