"""Learning from a desk's reviews, with calls that a real server scored."""

import shutil

import numpy as np
import pytest
import soundfile

import streamguard
from helpers import command, run_stream
from serving import serving
from streamguard.errors import SettingsError, TrainingError
from streamguard.models.store import read_model, shipped_models
from streamguard_training.calibration.kept_audio import export_kept_audio
from streamguard_training.calibration.reviewed import calibrate_from_reviews
from streamguard_training.data.manifest import read_manifests


@pytest.fixture(scope="module")
def store(detector, genuine, synthetic, tmp_path_factory):
    """One of three genuine callers raised an alert, and 24 of 25 spoofs were cleared."""
    url = f"sqlite:///{tmp_path_factory.mktemp('desk')}/calls.db"
    prompt, late_fake = [genuine, synthetic], [np.concatenate([genuine, genuine, synthetic])]
    calls = [("genuine", [genuine]), ("genuine", prompt), ("genuine", [synthetic])]
    calls += [("spoof", late_fake), *[("spoof", [genuine[:48_000]])] * 24, (None, [synthetic])]
    with serving(detector, store=url, keep_audio="alerts") as server:
        for truth, legs in calls:
            server.play("c", *legs)
            if truth:
                server.ask("/calls/c/review", {"truth": truth})
    return url


def test_the_thresholds_spare_the_reviewed_callers(store, detector, genuine, synthetic, tmp_path):
    model = shutil.copy(shipped_models()["coherence"], tmp_path / "renamed")
    words = ["--store", store, "--model", model, "--false-alarms", 25, "--out", tmp_path / "new"]
    assert "0 of 3 genuine ones" in command("calibrate", *words).stdout
    new = streamguard.load(tmp_path / "new", "cpu")
    (verdicts, summary), (_, before) = (run_stream(each, [synthetic]) for each in (new, detector))
    assert (before.alerts, summary.alerts, summary.label) == (1, 0, "uncertain")
    assert new.calibration.spoof_at == pytest.approx(
        max(v.spoof_score or 0 for v in verdicts), abs=0.02
    )
    assert [run_stream(each, [genuine[:48_000]])[1].label for each in (detector, new)] == [
        "genuine",
        "uncertain",
    ]


def test_a_prompt_on_the_other_leg_does_not_raise_the_threshold(store, tmp_path):
    header = calibrate_from_reviews("default", store, 0.5, tmp_path / "new")
    assert (
        header.calibration.spoof_at < 2 and "1 of 3 genuine ones and 1 of 25" in header.error_rates
    )
    assert read_model(tmp_path / "new").header == header


def test_too_few_reviews_another_models_scores_and_no_store_are_refused(store, tmp_path):
    own, out = "default", tmp_path / "new"
    with pytest.raises(TrainingError, match=r"takes 49 genuine .* not 3"):
        calibrate_from_reviews(own, store, 0.02, out)
    with pytest.raises(TrainingError, match=r"28 by coherence .* give that one as --model"):
        calibrate_from_reviews("fused", store, 0.5, out)
    with pytest.raises(SettingsError, match="no such file"):
        calibrate_from_reviews(own, f"sqlite:///{tmp_path}/mistyped.db", 0.5, out)
    assert not list(tmp_path.iterdir())


def test_only_the_reviewed_callers_audio_is_exported(store, genuine, tmp_path):
    export_kept_audio(store, tmp_path / "audio")
    real, fake = read_manifests([tmp_path / "audio"])
    assert (real.label, fake.label) == ("genuine", "spoof") and real.speaker != fake.speaker
    # The alert's window and what followed, without the real voice that came before.
    assert 4 <= soundfile.info(fake.path).duration <= 9
