import numpy as np
import pytest
import soundfile

import streamguard
from helpers import command
from streamguard.errors import TrainingError
from streamguard.models.architectures.blockwise import BlockwiseSettings
from streamguard.models.architectures.fusion import FusionSettings
from streamguard_training.calibration.fitting import calibrated_header
from streamguard_training.calibration.recalibrate import recalibrate
from streamguard_training.data.manifest import Clip, read_manifests
from streamguard_training.fit.batches.trials import Trials

SPOOFED = np.arange(40_000) % 2 == 1


def trials(*logits):
    return Trials(np.stack(logits, 1), np.full(SPOOFED.size, 4.0), SPOOFED, logits[0])


def ratios(seed):
    return np.random.default_rng(seed).normal(np.where(SPOOFED, 2, -2), 2)


def accused(detector, path):
    scan = detector.scan(path)
    return any([verdict.alert for verdict in scan]) or scan.summaries[0].label == "spoof"  # noqa: C419


def test_calibration_recovers_a_known_likelihood_ratio():
    header = calibrated_header(
        BlockwiseSettings(), [trials(3 * ratios(0) + 5)], trials(ratios(1) / 2)
    )
    fitted = header.calibration
    assert [fitted.score(3 * ratio + 5, 4) for ratio in (-2, 2)] == pytest.approx([-2, 2], abs=0.1)
    assert np.mean(ratios(0)[~SPOOFED] >= fitted.spoof_at) == pytest.approx(0.005, abs=0.001)
    assert fitted.replay_score(1, 4) == pytest.approx(2, abs=0.1)


def test_short_speech_is_discounted_as_much_as_it_deserves():
    speech_s = np.random.default_rng(3).choice(np.float32([0.5, 1, 4]), SPOOFED.size)
    logits = (ratios(0) * (speech_s + 1.2) / speech_s).astype(np.float32)
    fitted = calibrated_header(
        BlockwiseSettings(), [Trials(logits[:, None], speech_s, SPOOFED, logits)]
    )
    assert fitted.calibration.half_trust_s == pytest.approx(1.2, abs=0.15)


def test_a_fusion_weighs_each_member_by_what_it_knows():
    fusion = FusionSettings(members=(BlockwiseSettings(),) * 3, weights=(1, 1, 1))
    noise = np.random.default_rng(2).normal(size=SPOOFED.size)
    header = calibrated_header(fusion, [trials(ratios(0), 3 * ratios(1), noise)])
    assert header.network.weights == pytest.approx((0.75, 0.25, 0), abs=0.02)


def test_genuine_calls_alone_set_the_lowest_threshold_that_holds(detector, synthetic, tmp_path):
    """To the model these callers sound fake, as those on an unusual line may."""
    (calls := tmp_path / "calls").mkdir()
    for number in range(9):
        soundfile.write(calls / f"{number}.wav", synthetic[3000 * number :], 16_000)
    words = ["calibrate", "--genuine", calls, "--out", tmp_path / "mine"]
    assert "takes 49 genuine recordings with speech, not 9" in command(*words).stderr
    assert "1 were flagged" in command(*words, "--false-alarms", 20).stdout
    mine = streamguard.load(tmp_path / "mine")
    assert [sum(accused(d, path) for path in calls.iterdir()) for d in (detector, mine)] == [9, 1]


def test_labelled_clips_refit_the_scores(manifest, tmp_path):
    clips = read_manifests([manifest]) * 5
    recalibrate("blockwise+default", clips, 0.1, tmp_path / "mine", "cpu")
    mine = streamguard.load(tmp_path / "mine")
    assert [accused(mine, clip.path) for clip in clips[:2]] == [False, True]
    swapped = [Clip(c.path, "spoof" if c.label == "genuine" else "genuine") for c in clips]
    with pytest.raises(TrainingError, match="check the labels"):
        recalibrate("default", swapped, 0.1, tmp_path / "other", "cpu")
