"""The one step that moves streams on: audio in, verdicts out. Every interface calls it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from operator import attrgetter
from typing import cast

import numpy as np

from streamguard.audio.samples import Samples, as_float32
from streamguard.engine.losses import Losses
from streamguard.engine.segments import Conclusion, Timeline, conclude
from streamguard.engine.smoother import Smoother
from streamguard.engine.windows import Window, WindowScore, WindowScorer
from streamguard.features.blocks import Block, BlockCutter
from streamguard.results import Summary, Verdict


@dataclass(slots=True, eq=False)
class StreamState:
    """All that is remembered of one voice channel; get it from `Engine.open`."""

    sample_rate: int
    scorer: WindowScorer  # shared with other streams
    cutter: BlockCutter
    smoother: Smoother
    losses: Losses
    window: Window = field(default_factory=Window)
    timeline: Timeline = field(default_factory=Timeline)
    conclusion: Conclusion | None = None
    finished: bool = False

    @property
    def summary(self) -> Summary:
        return self.conclusion.summary if self.conclusion else self.smoother.summary(self.losses)


@dataclass(frozen=True, slots=True)
class Part:
    """Checked mono samples, or zeros in place of those that were lost."""

    samples: Samples
    loss_cause: str | None = None


@dataclass(frozen=True, slots=True)
class Feed:
    """What an unfinished stream is given in one step."""

    state: StreamState
    parts: Sequence[Part] = ()
    last: bool = False
    cut_short: str | None = None  # why the audio that follows the last goes unheard


@dataclass(slots=True)
class Outcome:
    """A window score and a verdict for each block that a feed completed."""

    scores: list[WindowScore] = field(default_factory=list)
    verdicts: list[Verdict] = field(default_factory=list)
    error: Exception | None = None  # it has finished this stream, and no other


@dataclass(slots=True)
class _Work:
    feed: Feed
    outcome: Outcome = field(default_factory=Outcome)
    blocks: list[Block] = field(default_factory=list)
    unheard: list[bool] = field(default_factory=list)


def step(feeds: Sequence[Feed]) -> list[Outcome]:
    """Score the feeds, in one batch for each model among them."""
    works = [_Work(feed) for feed in feeds]
    batches: dict[WindowScorer, list[_Work]] = {}
    for work in works:
        try:
            _cut(work)
        except Exception as error:
            work.outcome.error = error
        else:
            if work.blocks:
                batches.setdefault(work.feed.state.scorer, []).append(work)
    for scorer, batch in batches.items():
        _score(scorer, batch)
    for work in works:
        try:
            _judge(work)
        except Exception as error:
            work.outcome.error = error
        if work.outcome.error:
            _give_up(work.feed)
    return [work.outcome for work in works]


def _cut(work: _Work) -> None:
    feed, state = work.feed, work.feed.state
    runs = [np.empty(0, np.float32)]
    for (cause, _), parts in groupby(feed.parts, attrgetter("loss_cause", "samples.dtype")):
        run = cast(Samples, np.concatenate([part.samples for part in parts]))
        state.losses.add(run.size, cause)
        runs.append(as_float32(run))
    for block in state.cutter.push(np.concatenate(runs), feed.last):
        broken, unheard = state.losses.check_block(len(state.timeline.logits) + len(work.blocks))
        work.blocks.append(replace(block, after_break=True) if broken else block)
        work.unheard.append(unheard)


def _score(scorer: WindowScorer, batch: list[_Work]) -> None:
    """A batch that fails is tried again stream by stream, so it works on copies of the windows."""
    windows = [work.feed.state.window.copy() for work in batch]
    try:
        scores = scorer.advance([(w, work.blocks) for w, work in zip(windows, batch, strict=True)])
    except Exception as error:
        if len(batch) == 1:
            batch[0].outcome.error = error
            return
    else:
        for work, window, own in zip(batch, windows, scores, strict=True):
            work.feed.state.window, work.outcome.scores = window, own
        return
    for work in batch:
        _score(scorer, [work])


def _judge(work: _Work) -> None:
    if work.outcome.error:
        return
    feed, state = work.feed, work.feed.state
    for score, unheard in zip(work.outcome.scores, work.unheard, strict=True):
        work.outcome.verdicts.append(state.smoother.update(score, unheard))
        state.timeline.add(score, unheard)
    if feed.last:
        if feed.cut_short:
            state.losses.cut_short(feed.cut_short)
        state.conclusion = conclude(state.timeline, state.smoother, state.losses)
        state.finished = True


def _give_up(feed: Feed) -> None:
    unscored = sum(part.samples.size for part in feed.parts if part.loss_cause is None)
    feed.state.losses.cut_short("scoring failed", unscored)
    feed.state.finished = True
