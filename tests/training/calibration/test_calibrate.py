import json

import numpy as np
import pytest
import soundfile

import streamguard
from helpers import command
from streamguard.engine.windows import WindowScore
from streamguard.errors import TrainingError
from streamguard.models.architectures.blockwise import BlockwiseSettings
from streamguard.models.architectures.coherence import CoherenceSettings
from streamguard.models.architectures.fusion import FusionSettings
from streamguard.models.calibration import Calibration
from streamguard.models.store import read_model
from streamguard_training.augment.chain import Augmentation, Augmenter
from streamguard_training.calibration.alarms import lowest_first_margin, outcome
from streamguard_training.calibration.calls import Calls
from streamguard_training.calibration.fitting import calibrated_header, minimise_cllr
from streamguard_training.calibration.recalibrate import recalibrate
from streamguard_training.data.cache import ClipCache
from streamguard_training.data.manifest import Clip, read_manifests
from streamguard_training.fit.batches.trials import Trials

SPOOFED = np.arange(40_000) % 2 == 1
NO_LINES = np.empty((SPOOFED.size, 0))


def trials(*logits):
    return Trials(np.stack(logits, 1), NO_LINES, np.full(SPOOFED.size, 4.0), SPOOFED, logits[0])


def ratios(seed):
    return np.random.default_rng(seed).normal(np.where(SPOOFED, 2, -2), 2)


def header_of(network, channels, replays=None):
    return calibrated_header(network, minimise_cllr(Trials.joined(channels)), channels, replays)


def accused(detector, path):
    scan = detector.scan(path)
    return any([verdict.alert for verdict in scan]) or scan.summaries[0].label == "spoof"  # noqa: C419


def test_calibration_recovers_a_known_likelihood_ratio():
    header = header_of(BlockwiseSettings(), [trials(3 * ratios(0) + 5)], trials(ratios(1) / 2))
    fitted = header.calibration
    assert [fitted.score(3 * ratio + 5, 4) for ratio in (-2, 2)] == pytest.approx([-2, 2], abs=0.1)
    assert np.mean(ratios(0)[~SPOOFED] >= fitted.spoof_at) == pytest.approx(0.005, abs=0.001)
    assert fitted.replay_score(1, 4) == pytest.approx(2, abs=0.1)


def test_short_speech_is_discounted_as_much_as_it_deserves():
    speech_s = np.random.default_rng(3).choice(np.float32([0.5, 1, 4]), SPOOFED.size)
    logits = (ratios(0) * (speech_s + 1.2) / speech_s).astype(np.float32)
    fitted = header_of(
        BlockwiseSettings(), [Trials(logits[:, None], NO_LINES, speech_s, SPOOFED, logits)]
    )
    assert fitted.calibration.half_trust_s == pytest.approx(1.2, abs=0.15)


def test_a_fusion_weighs_each_member_by_what_it_knows():
    fusion = FusionSettings(members=(BlockwiseSettings(),) * 3, weights=(1, 1, 1))
    noise = np.random.default_rng(2).normal(size=SPOOFED.size)
    header = header_of(fusion, [trials(ratios(0), 3 * ratios(1), noise)])
    assert header.network.weights == pytest.approx((0.75, 0.25, 0), abs=0.02)


def test_a_line_that_erases_the_cues_is_not_trusted():
    """On line 4 the network is as sure as elsewhere, leans towards genuine, and knows nothing."""
    lines = np.eye(5)[np.arange(SPOOFED.size) // 2 % 2 * 4]
    logits = np.where(lines[:, 4], np.random.default_rng(1).normal(-3, 2, SPOOFED.size), ratios(0))
    given = Trials(lines * logits[:, None], lines, np.full(SPOOFED.size, 4.0), SPOOFED, logits)
    header = header_of(CoherenceSettings(lines={}), [given])
    fitted = header.network.lines
    scores = [
        header.calibration.score(-5 * fitted.slopes[line] + fitted.offsets[line], 4)
        for line in (0, 4)
    ]
    assert scores == pytest.approx([-5, 0], abs=0.25)


def test_a_line_that_mostly_fakes_came_by_accuses_nobody():
    odd = np.arange(SPOOFED.size) // 2 % 10 == 0
    lines, logits = np.eye(5)[np.where(SPOOFED ^ odd, 0, 3)], ratios(0)
    given = Trials(lines * logits[:, None], lines, np.full(SPOOFED.size, 4.0), SPOOFED, logits)
    fit = minimise_cllr(given)
    assert abs(fit.line_offsets[0] - fit.line_offsets[3]) < 0.3


def test_the_first_margin_is_the_least_that_leaves_no_early_alert_withdrawn():
    def call(*logits):
        return [WindowScore(0, logit, min(n, 8) / 2) for n, logit in enumerate(logits, 1)]

    old = Calibration(
        slope=1, offset=0, half_trust_s=0, spoof_at=2, genuine_at=-1, stretch_margin=1
    )
    fickle, fake = call(*[4.5] * 5, *[0.0] * 20), call(*[6.0] * 25)
    assert outcome(old, fickle) == (True, "uncertain")
    fitted = lowest_first_margin(old, [[fickle], [fake]])
    assert fitted.first_margin == pytest.approx(2.5, abs=0.02)
    assert [outcome(fitted, each[:4])[0] for each in (fickle, fake)] == [False, True]


def test_two_legs_need_the_callers_channel(genuine, synthetic, tmp_path):
    legs = np.stack([synthetic[: genuine.size], genuine], axis=1)
    soundfile.write(tmp_path / "call.wav", legs, 16_000)
    (tmp_path / "calls.csv").write_text("path,label,channel\n" + "call.wav,genuine,right\n" * 9)
    with pytest.raises(TrainingError, match="name the caller's with --channel"):
        recalibrate("default", [Clip(tmp_path / "call.wav", "genuine")] * 9, 0.1, tmp_path / "m")
    header = recalibrate("default", read_manifests([tmp_path / "calls.csv"]), 0.1, tmp_path / "m")
    assert header.calibration.spoof_at < 1


def test_evaluate_hears_only_the_channel_that_is_named(genuine, synthetic, tmp_path):
    legs = np.stack([synthetic[: genuine.size], genuine], axis=1)
    for label, samples in (("genuine", legs), ("spoof", legs[:, ::-1])):
        (tmp_path / label).mkdir()
        soundfile.write(tmp_path / label / "call.wav", samples, 16_000)
    results = (
        command("evaluate", "--manifest", tmp_path, "--json", "--channel", n) for n in (0, 1)
    )
    assert [json.loads(result.stdout)["eer"] for result in results] == [100, 0]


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
    recalibrate("fused+coherence", clips, 0.1, tmp_path / "mine", "cpu")
    mine = streamguard.load(tmp_path / "mine")
    assert [accused(mine, clip.path) for clip in clips[:2]] == [False, True]
    swapped = [Clip(c.path, "spoof" if c.label == "genuine" else "genuine") for c in clips]
    with pytest.raises(TrainingError, match="check the labels"):
        recalibrate("default", swapped, 0.1, tmp_path / "other", "cpu")


def test_workers_simulate_the_same_calls_and_none_twice(manifest, tmp_path):
    clips, network = read_manifests([manifest]), read_model("default").network
    (cache := ClipCache(tmp_path)).fill(clips)
    line = Augmenter(Augmentation(telephone=1), clips, cache)
    alone, helped = (Calls(network, clips, cache, workers) for workers in (0, 2))
    in_two_goes = [call.whole().logits[0] for n in (2, 4) for call in alone.through(line, n)]
    assert [call.whole().logits[0] for call in helped.through(line, 6)] == in_two_goes
    assert len(set(in_two_goes)) == 6
