import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import streamguard
from helpers import assert_same_verdicts, packets, run_stream
from streamguard.models import store
from streamguard.models.cost import multiply_adds
from streamguard.models.store import read_model, shipped_models, write_model


@pytest.mark.parametrize("name", shipped_models())
def test_a_model_survives_saving(tmp_path, name):
    model = read_model(name)
    write_model(tmp_path / "copy", model)
    copy = read_model(tmp_path / "copy")
    assert copy.header == model.header
    torch.testing.assert_close(
        copy.network.state_dict(), model.network.state_dict(), rtol=0, atol=0
    )


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
        lambda data: data.replace(b"spoof_at", b"spoof_As"),
    ],
)
def test_a_damaged_model_is_refused(tmp_path, damage):
    (tmp_path / "bad").write_bytes(damage(shipped_models()["coherence"].read_bytes()))
    with pytest.raises(streamguard.ModelError, match=r"bad is damaged.*copy it again"):
        streamguard.load(tmp_path / "bad")


@pytest.mark.parametrize("version, message", [("99", "upgrade"), (None, "not a streamguard model")])
def test_another_format_is_refused(tmp_path, version, message):
    shipped = shipped_models()["coherence"]
    with safe_open(shipped, "pt") as file:
        metadata = file.metadata() | {"streamguard_format": version} if version else None
    save_file(load_file(shipped), tmp_path / "other", metadata)
    with pytest.raises(streamguard.ModelError, match=message):
        streamguard.load(tmp_path / "other")


def test_unknown_names_list_the_choices():
    with pytest.raises(streamguard.ModelError, match=r"'tfpran'.*tfparn"):
        streamguard.load("tfpran")
    with pytest.raises(streamguard.ModelError, match=r"'gpu'.*cuda"):
        streamguard.load(compute="gpu")


@pytest.mark.parametrize("name", shipped_models())
def test_every_shipped_model_streams_the_same_in_any_packets(name, synthetic):
    detector = streamguard.load(name, "cpu")
    verdicts, summary = run_stream(detector, [synthetic])
    assert_same_verdicts(run_stream(detector, packets(synthetic, 0))[0], verdicts)
    assert (summary.replay_score is not None) == (name not in ("spaarsist", "tfparn"))
    assert (verdicts[-1].reconstruction_error is not None) == (name == "mosaic")
    assert shipped_models()[name].stat().st_size <= 30e6


def test_a_back_end_and_its_lender_run_their_encoder_once():
    alone = [multiply_adds(read_model(name).network) for name in ("coherence-4", "mosaic")]
    assert multiply_adds(read_model("coherence-4+mosaic").network) < 0.6 * sum(alone)


def test_each_shipped_encoder_is_stored_once_and_a_copy_is_whole(tmp_path):
    assert sum(path.stat().st_size for path in shipped_models().values()) <= 60e6
    write_model(tmp_path / "copy", read_model("mosaic"))
    stored = (load_file(path) for path in (shipped_models()["mosaic"], tmp_path / "copy"))
    assert [any(key.startswith("encoder.") for key in keys) for keys in stored] == [False, True]


def test_a_missing_encoder_is_named(tmp_path, monkeypatch):
    back_end = shipped_models()["spaarsist"]
    monkeypatch.setattr(store, "FOLDER", tmp_path)
    with pytest.raises(streamguard.ModelError, match=r"encoder is in the model \w+, which is not"):
        read_model(back_end)


def test_joined_models_give_the_mean_of_their_scores(synthetic):
    def settled(name):
        detector = streamguard.load(name, "cpu")
        summary = run_stream(detector, [synthetic[:56_000]])[1]
        return summary.spoof_score / detector.calibration.trust(summary.speech_s)

    assert 2 * settled("default+tfparn") == pytest.approx(
        settled("default") + settled("tfparn"), abs=0.01
    )
