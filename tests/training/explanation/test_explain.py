import json

import numpy as np
import pytest
import soundfile
import torch
from matplotlib.image import imread
from scipy.stats import spearmanr

import streamguard
from helpers import SYNTHETIC, command
from streamguard.features.blocks import BlockCutter
from streamguard.models.network import Inputs
from streamguard.models.store import read_model
from streamguard_training.data.manifest import read_manifests
from streamguard_training.explanation import plots
from streamguard_training.explanation.explain import Explainer
from streamguard_training.explanation.faithfulness import (
    faithfulness,
    in_words,
    rank_correlation,
    stability,
)


def test_the_command_writes_mosaics_map_and_interventions(tmp_path):
    result = command("explain", SYNTHETIC, cwd=tmp_path)
    found = json.loads((tmp_path / "synthetic-explained.json").read_text())
    assert found["conclusion"] in result.stdout
    assert np.sum(found["attention"], axis=1) == pytest.approx([1] * 6, abs=1e-4)
    assert list(found["token_z_scores"]) == list(found["changes"]["cues"]) == found["cues"]
    assert list(found["changes"]["layers"]) == found["layers"]
    assert imread(tmp_path / "synthetic-explained.png").std() > 0
    assert "exists" in command("explain", SYNTHETIC, cwd=tmp_path).stderr


def test_a_change_is_what_the_network_gives_without_that_part(synthetic):
    network = read_model("mosaic").network.eval()
    blocks = BlockCutter(network.features).push(synthetic)[:8]

    @torch.inference_mode()
    def probe():
        return network.probe(network.encode(Inputs.of(blocks)))

    before = probe()
    for module, silence, change in (
        (network.queries[2], torch.zeros_like, before.changes["cues"][2]),
        (
            network.projection,
            lambda s: s.index_fill(1, torch.tensor(1), 0),
            before.changes["layers"][1],
        ),
        (network.attention.output, torch.zeros_like, before.changes["handcrafted_branch"][0]),
    ):
        with module.register_forward_hook(lambda _, __, output, f=silence: f(output)):
            assert probe().logit - before.logit == pytest.approx(change, abs=1e-4)
        assert change


@pytest.mark.parametrize("name", ["tfparn", "coherence"])
def test_attention_over_time_sums_to_one_in_each_window(name, tmp_path):
    found = Explainer(read_model(name)).recording(SYNTHETIC)
    shares = [block["attention"] for block in found["blocks"]]
    assert [sum(shares[:8]), sum(shares[8:])] == pytest.approx([1, 1], abs=1e-4)
    plots.draw(tmp_path / "picture.svg", found | {"source": r"$\nonsense$.wav"})
    assert r"$\nonsense$.wav" in (tmp_path / "picture.svg").read_text()


def test_a_corpus_is_explained_for_each_group(manifest, tmp_path):
    found = Explainer(read_model("mosaic")).corpus(read_manifests([manifest]), "repo")
    assert {name: group["clips"] for name, group in found["by"].items()} == {
        "genuine": 2,
        "held": 1,
        "kept": 1,
    }
    assert found["by"]["genuine"]["stability"] == pytest.approx(1)  # the same clip twice
    plots.draw(tmp_path / "picture.png", json.loads(json.dumps(found)))


def test_silence_cannot_be_explained(tmp_path):
    soundfile.write(tmp_path / "quiet.wav", np.zeros(16_000), 16_000)
    with pytest.raises(streamguard.AudioError, match="no speech"):
        Explainer(read_model("default")).recording(tmp_path / "quiet.wav")


def test_an_unfaithful_map_is_called_that():
    one, other = np.random.default_rng(0).random((2, 13))
    assert rank_correlation(one, other) == pytest.approx(spearmanr(one, other).statistic)
    assert "is faithful" in in_words(faithfulness([0.8, 0.7, 0.9, None] * 2))
    assert "too little speech" in in_words(faithfulness([0.8, 0.7, 0.9, None]))
    assert "is not faithful" in in_words(faithfulness([1, 1, 0.9, -0.6]))
    assert stability(np.random.default_rng(0).random((50, 6, 7))) < 0.8
