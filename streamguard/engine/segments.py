"""The conclusion about a finished stream: its summary and its segments, as one decision.

The smoother decides whether anything is flagged. Here the scores of single blocks, seen with
hindsight, say where. They can add a doubt that the smoother missed, but never an accusation.
"""

import math
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby, pairwise

import numpy as np

from streamguard.audio.timing import BLOCK_S
from streamguard.engine.losses import Losses
from streamguard.engine.smoother import PAUSE_BLOCKS, Smoother, judge
from streamguard.engine.windows import WindowScore
from streamguard.results import Label, Reason, Segment, Summary

# In units of the score, summed over blocks.
SWITCH_COST = 6.0
PAUSE_SWITCH_COST = 3.0  # voices mostly change at a pause
BLOCK_LIMIT = 4.0  # no one block may count for more

PAUSE, UNHEARD = -1, -2  # in place of a voice's number


@dataclass(slots=True)
class Timeline:
    """9 bytes for each block, so ten hours take under a megabyte. NaN where there is no speech."""

    logits: array[float] = field(default_factory=lambda: array("f"))
    replays: array[float] = field(default_factory=lambda: array("f"))
    unheard: bytearray = field(default_factory=bytearray)

    def add(self, window: WindowScore, unheard: bool) -> None:
        self.logits.append(math.nan if window.block_logit is None else window.block_logit)
        self.replays.append(window.replay or 0.0)
        self.unheard.append(unheard)


@dataclass(frozen=True, slots=True)
class Conclusion:
    summary: Summary
    segments: tuple[Segment, ...]  # they cover the stream without gaps


@dataclass(frozen=True, slots=True)
class _Voice:
    """Consecutive speech, pauses apart, that has one label."""

    span: range
    label: Label
    score: float
    reason: Reason | None = None


@dataclass(slots=True)
class _Row:
    """A segment in the making."""

    voice: int
    blocks: range
    span: range
    score: float | None = None


def conclude(timeline: Timeline, smoother: Smoother, losses: Losses) -> Conclusion:
    """The summary has the gravest label of any segment, or is `uncertain` for lost audio."""
    speech = _Speech(timeline, smoother)
    voices = [speech.doubted_if_played_back(voice) for voice in speech.voices()]
    doubts = [voice.score for voice in voices if voice.reason == "suspect_stretch"]
    played_back = any(voice.reason == "loudspeaker" for voice in voices)
    summary = smoother.summary(losses, max(doubts, default=-math.inf), played_back)
    rows = list(_rows(timeline, speech, voices))
    for number, own in groupby((row for row in rows if row.voice >= 0), lambda row: row.voice):
        _score_rows(list(own), voices[number], speech)
    segments = []
    for row in rows:
        label: Label = "no_speech"
        reason: Reason | None = None
        if row.voice == UNHEARD:
            label, reason, row.score = "uncertain", "lost_audio", speech.score(row.span)
        elif row.voice != PAUSE:
            label, reason = voices[row.voice].label, voices[row.voice].reason
        times = row.blocks.start * BLOCK_S, min(row.blocks.stop * BLOCK_S, summary.duration_s)
        replay = speech.replay_score(row.span)
        segments.append(
            Segment(label, row.score, summary.channel, *times, replay_score=replay, reason=reason)
        )
    if len(spoken := [n for n, row in enumerate(rows) if row.voice != PAUSE]) == 1:
        segments[spoken[0]] = replace(
            segments[spoken[0]], spoof_score=summary.spoof_score, replay_score=summary.replay_score
        )
    return Conclusion(summary, tuple(segments))


class _Speech:
    """The blocks of a stream that hold speech. A span is a range of those, and skips pauses."""

    def __init__(self, timeline: Timeline, smoother: Smoother) -> None:
        logits = np.asarray(timeline.logits, float)
        self.blocks = np.flatnonzero(~np.isnan(logits))
        self._smoother = smoother
        self._calibration = smoother.calibration
        self._logits = logits[self.blocks]
        self._pauses = np.diff(self.blocks, append=logits.size) - 1
        # Calibration is for windows, so single blocks are moved to have the same mean.
        shift = smoother.whole.logit - self._logits.sum() / max(self.blocks.size, 1)
        self._sums = np.r_[0, np.cumsum(self._logits + shift)]
        self._replay_sums = np.r_[0, np.cumsum(np.asarray(timeline.replays, float)[self.blocks])]

    def span(self, start: int, stop: int) -> range:
        """The speech from block `start` up to block `stop`."""
        return range(*np.searchsorted(self.blocks, (start, stop)))

    def score(self, span: range) -> float:
        return (
            self._calibration.score(_mean(self._sums, span), len(span) * BLOCK_S) if span else 0.0
        )

    def replay_score(self, span: range) -> float | None:
        if not span:
            return None
        return self._calibration.replay_score(_mean(self._replay_sums, span), len(span) * BLOCK_S)

    def label(self, span: range) -> Label:
        return judge(self._calibration, self.score(span), len(span) * BLOCK_S)

    def voices(self) -> list[_Voice]:
        """The speech, cut at each suspect stretch."""
        label, score = self._smoother.judge_whole()
        if score is None:
            return []
        suspects = self._suspects()
        if not suspects or (label == "spoof" and all(v.label != "spoof" for v in suspects)):
            return [_Voice(range(self.blocks.size), label, score)]
        voices, start = [], 0
        for suspect in suspects:
            voices += [self._unsuspected(range(start, suspect.span.start)), suspect]
            start = suspect.span.stop
        voices.append(self._unsuspected(range(start, self.blocks.size)))
        return [voice for voice in voices if voice.span]

    def doubted_if_played_back(self, voice: _Voice) -> _Voice:
        played = self._calibration.is_played_back(self.replay_score(voice.span))
        if voice.label == "spoof" or voice.reason or not (played or self._smoother.is_played_back):
            return voice
        return replace(voice, label="uncertain", reason="loudspeaker")

    def _unsuspected(self, span: range) -> _Voice:
        label = self.label(span)
        return _Voice(span, "uncertain" if label == "spoof" else label, self.score(span))

    def _suspects(self) -> list[_Voice]:
        """Each stretch that reaches the threshold alone, or that best explains a suspicion."""
        smoother = self._smoother
        reaches = [self.span(each.first, each.last + 1) for each in smoother.suspicions]
        runs = self._runs(reaches)
        starts, stops = [run.start for run in runs], [run.stop for run in runs]
        suspects = {
            run: self._suspect(run, smoother.is_spoof_throughout, self.score(run))
            for run in runs
            if self.label(run) == "spoof"
        }
        for suspicion, reach in zip(smoother.suspicions, reaches, strict=True):
            near = runs[bisect_right(stops, reach.start) : bisect_left(starts, reach.stop)]
            flagged = smoother.flags(suspicion)
            for run in [run for run in near if run in suspects] or [max(near, key=self.score)]:
                if flagged or run not in suspects:
                    suspects[run] = self._suspect(run, flagged, suspicion.score)
        return [suspects[run] for run in runs if run in suspects]

    def _suspect(self, run: range, flagged: bool, live_score: float) -> _Voice:
        """It has its own score, unless that would belie its label."""
        own = self.label(run)
        if flagged:
            return _Voice(run, "spoof", self.score(run) if own == "spoof" else live_score)
        score = live_score if own == "genuine" else self.score(run)
        return _Voice(run, "uncertain", score, "suspect_stretch")

    def _runs(self, reaches: list[range]) -> list[range]:
        """The spans that are on their way to being accused. Every reach meets at least one."""
        calibration = self._calibration
        scores = calibration.slope * self._logits + calibration.offset
        gains = np.clip(scores - calibration.spoof_at / 2, -BLOCK_LIMIT, BLOCK_LIMIT)
        costs = np.where(self._pauses > PAUSE_BLOCKS, PAUSE_SWITCH_COST, SWITCH_COST)
        marked = best_path(gains, costs)
        for reach in reaches:
            if not marked[reach.start : reach.stop].any():
                marked[reach.start : reach.stop] = True
        edges = np.flatnonzero(np.diff(marked, prepend=False, append=False)).tolist()
        return [range(*pair) for pair in pairwise(edges)][::2]


def _mean(sums: np.ndarray, span: range) -> float:
    return float(sums[span.stop] - sums[span.start]) / len(span)


def best_path(gains: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Viterbi: the blocks to mark for the most gain, if changing after block n costs costs[n]."""
    leads, carried = [], 0.0  # of the best path that ends marked over the best that does not
    for gain, cost in zip(gains.tolist(), costs.tolist(), strict=True):
        leads.append(gain + carried)
        carried = min(max(leads[-1], -cost), cost)
    path, marked = np.zeros(gains.size, bool), carried > 0
    for index in reversed(range(gains.size)):
        if abs(leads[index]) > costs[index]:
            marked = leads[index] > 0
        path[index] = marked
    return path


def _rows(timeline: Timeline, speech: _Speech, voices: list[_Voice]) -> Iterator[_Row]:
    """A row for each utterance, pause and loss. A short pause goes with the speech beside it."""
    count = len(timeline.logits)
    filled, start = np.full(count, PAUSE), 0
    for number, voice in enumerate(voices):
        for block in speech.blocks[voice.span.start : voice.span.stop].tolist():
            if block - start <= PAUSE_BLOCKS:
                filled[start:block] = filled[start - 1] if start else number
            filled[block], start = number, block + 1
    if start and count - start <= PAUSE_BLOCKS:
        filled[start:] = filled[start - 1]
    flagged = np.isin(filled, [n for n, voice in enumerate(voices) if voice.label == "spoof"])
    filled[np.array(timeline.unheard, bool) & ~flagged] = UNHEARD
    edges = np.flatnonzero(np.diff(filled, prepend=len(voices), append=len(voices))).tolist()
    for start, stop in pairwise(edges):
        number, span = int(filled[start]), speech.span(start, stop)
        yield _Row(number if span or number == UNHEARD else PAUSE, range(start, stop), span)


def _score_rows(rows: list[_Row], voice: _Voice, speech: _Speech) -> None:
    """Each row's own score. One too short or weak to bear its label shares its neighbours'."""
    also: dict[Reason | None, Label] = {"suspect_stretch": "spoof", "loudspeaker": "genuine"}
    borne = {voice.label, also.get(voice.reason)}

    def joined(start: int, stop: int) -> range:
        return range(rows[start].span.start, rows[stop - 1].span.stop)

    cuts = [0]
    for stop in range(1, len(rows)):
        if speech.label(joined(cuts[-1], stop)) in borne:
            cuts.append(stop)
    while cuts and speech.label(joined(cuts[-1], len(rows))) not in borne:
        cuts.pop()
    for start, stop in pairwise([*(cuts or [0]), len(rows)]):
        for row in rows[start:stop]:
            row.score = speech.score(joined(start, stop)) if cuts else voice.score
