"""Cutting a finished channel into stretches with one label each."""

from itertools import groupby

import numpy as np

from streamguard.audio.timing import BLOCK_S
from streamguard.engine.smoother import PAUSE_BLOCKS, judge, stretch_margin
from streamguard.models.calibration import Calibration
from streamguard.recordings.timeline import Timeline
from streamguard.results import Label, Segment, Summary

# In units of the score, summed over blocks.
SWITCH_COST = 6.0
PAUSE_SWITCH_COST = 3.0  # voices mostly change at a pause
BLOCK_LIMIT = 4.0  # no one block may count for more

PAUSE = -1


def find_segments(timeline: Timeline, summary: Summary, calibration: Calibration) -> list[Segment]:
    """Segments that cover the timeline without gaps."""
    logits = np.asarray(timeline.logits, float)
    speech = np.flatnonzero(~np.isnan(logits))
    scores = calibration.slope * logits[speech] + calibration.offset
    # A cut is made only around speech that is on its way to being accused.
    gains = np.clip(scores - calibration.spoof_at / 2, -BLOCK_LIMIT, BLOCK_LIMIT)
    pauses = np.diff(speech, append=logits.size) - 1
    suspect = best_path(gains, np.where(pauses > PAUSE_BLOCKS, PAUSE_SWITCH_COST, SWITCH_COST))
    voices = np.cumsum(np.diff(suspect, prepend=suspect[:1]))
    judged: dict[int, tuple[Label, float | None]] = {PAUSE: ("no_speech", None)}
    replays = {0: summary.replay_score}
    if voices.any():
        margin = stretch_margin(
            calibration, calibration.score(float(logits[speech].mean()), speech.size * BLOCK_S)
        )
        counts = np.bincount(voices)
        means = np.bincount(voices, logits[speech]) / counts
        if summary.replay_score is not None:
            totals = np.bincount(voices, np.asarray(timeline.replays)[speech])
            replays = dict(enumerate((totals / counts).tolist()))
        for voice, (mean, speech_s) in enumerate(
            zip(means.tolist(), (counts * BLOCK_S).tolist(), strict=True)
        ):
            score = calibration.score(mean, speech_s)
            judged[voice] = judge(calibration, score, speech_s, margin=margin), score
    else:
        judged[0] = summary.label, summary.spoof_score
    segments, start_s = [], timeline.start_s
    for voice, blocks in groupby(_fill_short_pauses(logits.size, speech, voices)):
        end_s = min(start_s + len(list(blocks)) * BLOCK_S, timeline.end_s)
        segments.append(
            Segment(
                *judged[voice], timeline.channel, start_s, end_s, replay_score=replays.get(voice)
            )
        )
        start_s = end_s
    return segments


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


def _fill_short_pauses(count: int, speech: np.ndarray, voices: np.ndarray) -> list[int]:
    """The voice of each of `count` blocks. A short pause goes with the speech beside it."""
    filled = np.full(count, PAUSE)
    start = 0
    for block, voice in zip(speech.tolist(), voices.tolist(), strict=True):
        if block - start <= PAUSE_BLOCKS:
            filled[start:block] = filled[start - 1] if start else voice
        filled[block], start = voice, block + 1
    if start and count - start <= PAUSE_BLOCKS:
        filled[start:] = filled[start - 1]
    return list(filled.tolist())
