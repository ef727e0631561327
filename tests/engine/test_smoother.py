from itertools import groupby

import numpy as np
import pytest

from streamguard.engine.losses import Losses
from streamguard.engine.smoother import Smoother
from streamguard.engine.windows import WindowScore
from streamguard.models.calibration import Calibration

CALIBRATION = Calibration(
    slope=1, offset=0, half_trust_s=1, spoof_at=2.5, genuine_at=-1, stretch_margin=1.75
)


def smooth(blocks):
    """Smooth windows that each score the mean of their last eight blocks; None is a pause."""
    smoother, verdicts = Smoother(CALIBRATION), []
    for count, block in enumerate(blocks, 1):
        speech = [value for value in blocks[max(count - 8, 0) : count] if value is not None]
        logit = None if block is None else float(np.mean(speech))
        verdicts.append(smoother.update(WindowScore(count * 8000, logit, len(speech) / 2)))
    (losses := Losses(2)).add(len(blocks))
    return verdicts, smoother.summary(losses)


def labels(verdicts):
    return [label for label, _ in groupby(verdict.label for verdict in verdicts)]


def test_evidence_grows_but_a_long_call_is_not_proof():
    scores = [verdict.spoof_score for verdict in smooth([2] * 600)[0]]
    assert all(np.diff(scores) > 0)
    assert scores[-1] < 2


def test_overlapping_windows_count_each_block_once():
    blocks = list(np.random.default_rng(0).normal(0.5, 1, 4000))
    assert smooth(blocks)[1].spoof_score == pytest.approx(np.mean(blocks), abs=0.005)
    early = smooth([6, 0, 0, 0, 0, 0])[0][-1]
    assert early.spoof_score == pytest.approx(CALIBRATION.score(1, 3))


@pytest.mark.parametrize("seed", range(5))
def test_a_score_near_the_threshold_does_not_flicker(seed):
    verdicts, summary = smooth(list(np.random.default_rng(seed).normal(2.6, 1, 600)))
    assert labels(verdicts) == ["uncertain", "spoof"]
    assert summary.alerts == 1


def test_a_first_impression_needs_more_to_raise_an_alert():
    verdicts, summary = smooth([5] * 4 + [-3] * 40)
    assert max(v.spoof_score for v in verdicts) > CALIBRATION.spoof_at
    assert (summary.alerts, summary.label) == (0, "genuine")
    assert next(v.end_s for v in smooth([9] * 8)[0] if v.alert) == 1.5


def test_a_takeover_turns_the_label_with_one_alert():
    verdicts, summary = smooth([-4] * 600 + [8] * 20 + [-4] * 600)
    (alert,) = [verdict for verdict in verdicts if verdict.alert]
    assert 300 < alert.end_s <= 304
    assert [v.label for v in verdicts if v.end_s in (300, 310, 315)] == [
        "genuine",
        "spoof",
        "genuine",
    ]
    assert summary.label == "spoof"


@pytest.mark.parametrize("before_s", [0, 1800, 3600])
def test_ten_seconds_of_a_clear_fake_mark_an_hour(before_s):
    assert smooth([-3] * 2 * before_s + [8] * 20 + [-3] * 2 * (3600 - before_s))[1].label == "spoof"


def test_an_hour_of_a_doubtful_voice_is_not_accused():
    assert smooth(list(np.random.default_rng(0).normal(1, 2, 7200)))[1].alerts == 0


def test_one_odd_block_raises_no_alert():
    assert smooth([-2] * 40 + [12] + [-2] * 40)[1].label == "genuine"


def test_a_syllable_is_never_enough():
    assert smooth([30, 30])[1].label == smooth([-30])[1].label == "uncertain"


def test_a_pause_keeps_the_evidence_and_repeats_no_alert():
    verdicts, summary = smooth([6] * 8 + [None] * 3 + [6] * 4 + [None] * 30 + [6] * 4)
    assert labels(verdicts) == ["uncertain", "spoof", "no_speech", "spoof"]
    assert summary.alerts == 1


def test_a_person_after_a_synthetic_prompt_is_not_accused():
    verdicts, _ = smooth([6] * 20 + [None] * 10 + [-3] * 8)
    assert labels(verdicts[30:]) == ["uncertain", "genuine"]


def test_a_stretch_over_the_threshold_but_under_the_margin_is_not_cleared():
    summary = smooth([-4] * 120 + [3.2] * 40)[1]
    assert (summary.label, summary.reason, summary.alerts) == ("uncertain", "suspect_stretch", 0)
    assert 0 < summary.spoof_score < CALIBRATION.spoof_at


def test_a_doubtful_voice_after_a_fake_and_a_long_pause_is_not_accused():
    verdicts, summary = smooth([6] * 20 + [None] * 20 + [0.3] * 30)
    assert (labels(verdicts[40:]), summary.alerts) == (["uncertain"], 1)


def test_each_turn_to_spoof_is_an_alert():
    verdicts, summary = smooth([6] * 20 + [None] * 10 + [-1] * 2 + [7] * 12)
    assert labels(verdicts) == ["uncertain", "spoof", "no_speech", "uncertain", "spoof"]
    assert summary.alerts == 2
