from itertools import pairwise, product

import numpy as np
import pytest
import soundfile

from streamguard.engine.losses import Losses
from streamguard.engine.segments import Timeline, best_path, conclude
from streamguard.engine.smoother import Smoother
from streamguard.engine.windows import WindowScore
from streamguard.models.calibration import Calibration

CALIBRATION = Calibration(
    slope=1,
    offset=0,
    half_trust_s=1,
    spoof_at=2.5,
    genuine_at=-1,
    stretch_margin=1,
    replay=(1, 0),
    replay_at=1,
)
GRAVITY = ["no_speech", "genuine", "uncertain", "spoof"]
LOST = "lost"


def concluded(blocks, bias=0, replay=lambda index: -3):
    """Blocks are logits, None or LOST. Each window scores the mean of its blocks, plus `bias`."""
    timeline, smoother, losses = Timeline(), Smoother(CALIBRATION), Losses(2)
    held, verdicts = [], []
    for index, block in enumerate(blocks):
        losses.add(1, LOST if block is LOST else None)
        broken, unheard = losses.check_block(index)
        block, held = (None, []) if broken else (block, [*held[-7:], block])
        speech = [value for value in held if value is not None]
        logit = None if block is None else float(np.mean(speech)) + bias
        window = WindowScore(
            (index + 1) * 8000, logit, len(speech) / 2, block, replay=replay(index)
        )
        verdicts.append(smoother.update(window, unheard))
        timeline.add(window, unheard)
    conclusion = conclude(timeline, smoother, losses)
    return conclusion.summary, conclusion.segments, verdicts


def random_call(rng):
    blocks, lossy = [], rng.random() < 0.2
    for _ in range(rng.integers(1, 5)):
        level, noise = rng.choice([-5, -5, -3, -1, 1, 3, 4, 8]), rng.uniform(0, 4)
        for _ in range(rng.integers(1, 6)):
            blocks += rng.normal(level, noise, rng.geometric(0.1)).tolist()
            blocks += [LOST if lossy and rng.random() < 0.3 else None] * rng.integers(0, 10)
    return blocks


def test_the_summary_and_the_segments_are_one_finding():
    rng, scores = np.random.default_rng(0), {label: [] for label in GRAVITY}
    rooms = np.random.default_rng(1)

    def random_replay():
        change, levels = rooms.integers(100), rooms.choice([-3, 4], 2, p=[0.9, 0.1])
        return lambda index: float(levels[int(index > change)])

    for _ in range(600):
        blocks = random_call(rng)
        summary, segments, verdicts = concluded(blocks, rng.normal(0, 0.7), random_replay())
        assert summary.label == max((s.label for s in segments), key=GRAVITY.index), blocks
        assert (segments[0].start_s, segments[-1].end_s) == (0, summary.duration_s)
        assert all(a.start_s < a.end_s == b.start_s for a, b in pairwise(segments))
        for result in (summary, *segments):
            assert (result.spoof_score is None) == (result.label == "no_speech")
            assert result.label != "spoof" or result.spoof_score >= CALIBRATION.spoof_at
            assert result.label != "genuine" or result.spoof_score <= CALIBRATION.genuine_at
            assert result.label == "uncertain" or result.reason is None
        assert summary.label != "genuine" or not (summary.alerts or LOST in blocks)
        spoken = [v for v in verdicts if v.label != "no_speech"]
        assert all(b.alert == (b.label == "spoof" != a.label) for a, b in pairwise(spoken))
        if summary.speech_s >= 1.5:
            scores[summary.label].append(summary.spoof_score)
    assert min(scores["spoof"]) > max(scores["uncertain"] + scores["genuine"])
    assert all(len(scores[label]) > 50 for label in GRAVITY[1:])


def test_a_voice_from_a_loudspeaker_is_never_cleared():
    summary, segments, verdicts = concluded([-5] * 20, replay=lambda index: 4)
    results = {(r.label, r.reason) for r in (summary, *segments, *verdicts)}
    assert results == {("uncertain", "loudspeaker")}
    assert concluded([8] * 20, replay=lambda index: 4)[0].label == "spoof"


def test_each_segment_has_its_own_score():
    segments = concluded([-3] * 10 + [None] * 8 + [-6] * 10)[1]
    assert [s.label for s in segments] == ["genuine", "no_speech", "genuine"]
    assert [s.spoof_score for s in segments[::2]] == pytest.approx([-2.5, -5], abs=0.5)


def test_short_utterances_of_one_fake_are_flagged_together():
    segments = concluded(([7] * 2 + [None] * 8) * 9)[1]
    assert [s.label for s in segments] == ["spoof", "no_speech"] * 9


def test_a_fake_too_short_for_an_alert_is_a_doubt():
    summary, segments, _ = concluded([-4] * 40 + [8] * 4 + [-4] * 40)
    assert (summary.label, summary.reason, summary.alerts) == ("uncertain", "suspect_stretch", 0)
    assert [(s.label, s.end_s) for s in segments] == [
        ("genuine", 20),
        ("uncertain", 22),
        ("genuine", 42),
    ]


def test_lost_audio_is_a_segment_of_its_own():
    segments = concluded([-4] * 20 + [LOST] * 10 + [-4] * 20)[1]
    assert [(s.label, s.reason, s.end_s) for s in segments] == [
        ("genuine", None, 10),
        ("uncertain", "lost_audio", 15),
        ("genuine", None, 25),
    ]


@pytest.mark.parametrize("seed", range(20))
def test_the_path_is_the_best_of_all(seed):
    rng = np.random.default_rng(seed)
    gains, costs = rng.normal(0, 5, 9), rng.uniform(1, 7, 9)

    def worth(path):
        return gains @ path - costs[:-1] @ (np.diff(path) != 0)

    assert worth(best_path(gains, costs)) == pytest.approx(
        max(map(worth, product((0, 1), repeat=9)))
    )


def test_an_inserted_fake_is_found_with_its_boundaries(detector, genuine, synthetic, tmp_path):
    parts = [
        np.tile(genuine, 3),
        np.tile(synthetic, 2),
        np.tile(genuine, 2),
        np.zeros(80_000),
        genuine,
    ]
    starts = np.cumsum([0, *map(len, parts)]) / 16_000
    soundfile.write(tmp_path / "spliced.wav", np.concatenate(parts), 16_000)
    scan = detector.scan(tmp_path / "spliced.wav")
    list(scan)
    assert [s.label for s in scan.segments] == [
        "genuine",
        "spoof",
        "genuine",
        "no_speech",
        "genuine",
    ]
    assert [s.start_s for s in scan.segments] == pytest.approx(starts[:-1], abs=1)
    assert all(a.end_s == b.start_s for a, b in pairwise(scan.segments))
    assert scan.segments[-1].end_s == starts[-1]
    assert scan.summaries[0].label == "spoof"
