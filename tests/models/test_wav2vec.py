import pytest
import torch
import transformers
from safetensors.torch import load_file
from torch.nn import functional

import streamguard
from helpers import assert_same_verdicts, inputs_of, packets, run_stream, saved
from streamguard.models import int8
from streamguard.models.architectures.coherence import CoherenceSettings
from streamguard.models.architectures.mosaic import MosaicSettings
from streamguard.models.architectures.wav2vec import Wav2vecSettings
from streamguard.models.network import window_table
from streamguard.models.parts.encoders import OwnEncoderSettings
from streamguard_training.fit.recipe import read_recipe
from streamguard_training.run import train

CONFIG = transformers.Wav2Vec2Config(
    hidden_size=128,
    num_hidden_layers=3,
    num_attention_heads=2,
    intermediate_size=256,
    conv_dim=(32,) * 7,
    num_conv_pos_embedding_groups=4,
)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    torch.manual_seed(0)
    transformers.Wav2Vec2ForCTC(CONFIG).save_pretrained(folder := tmp_path_factory.mktemp("hub"))
    return Wav2vecSettings(encoder={"name": str(folder)}, layers=2, rank=4, replay=True)


@torch.no_grad()
def test_before_training_it_computes_what_the_published_layers_do(genuine, monkeypatch):
    monkeypatch.setattr(int8, "rounded", lambda weight: weight)
    network, encoder = (settings := Wav2vecSettings()).build().eval(), settings.encoder
    inputs = inputs_of(network, genuine[16_000:48_000])
    published = transformers.AutoModel.from_pretrained(encoder.name, revision=encoder.revision)
    for layer in published.feature_extractor.conv_layers[1:5]:
        layer.conv.padding = (1,)  # as ours, so that a block gives a whole number of tokens
    samples = functional.layer_norm(inputs[network.features[0]], (8000,), eps=1e-12)
    theirs = published(functional.pad(samples, (0, 5)), output_hidden_states=True).hidden_states
    torch.testing.assert_close(network.hidden_states(inputs), theirs[:4], atol=2e-3, rtol=0)


def test_kept_rows_give_the_same_output_as_the_audio(small, genuine):
    network, windows = small.build().eval(), window_table([range(8), [2, 9]])
    inputs = inputs_of(network, genuine)
    kept = network(*network.frozen_rows(inputs, windows))
    torch.testing.assert_close(kept.logits, network(inputs, windows).logits)


def test_digital_silence_has_a_finite_score(small, genuine):
    network = small.build().eval()
    assert network(inputs_of(network, 0 * genuine), window_table([[0]])).logits.isfinite().all()


def test_only_the_adapters_and_heads_are_stored(small, genuine, tmp_path):
    encoder = OwnEncoderSettings(members=(small, CoherenceSettings(width=16)), layers=2)
    path = saved(tmp_path / "model", MosaicSettings(encoder=encoder))
    names = [name for name in load_file(path) if name.startswith("encoder.members.0.layers")]
    assert {name.split(".")[-2] for name in names} == {"down", "up"}
    assert not any(".front." in name for name in load_file(path))
    detector = streamguard.load(path, "cpu")
    assert_same_verdicts(
        run_stream(detector, packets(genuine, 0))[0], run_stream(detector, [genuine])[0]
    )


def test_its_recipe_moves_the_adapters_and_encodes_each_batch_once(small, manifest, tmp_path):
    sizes = ["batch=4", "cached_batches=2", "validation_batches=2", "calibration_batches=2"]
    sizes += ["network.layers=2", f"network.encoder.name={small.encoder.name}"]
    sizes += ["held_out.repos=[held]", "augmentation={}", "optimiser.fall_steps=1"]
    for steps, out in ((4, "first"), (6, "second")):
        recipe = read_recipe("wav2vec", [*sizes, f"steps={steps}"])
        path = train(recipe, [manifest], tmp_path / out, tmp_path / "cache", "cpu")
    assert load_file(path)["layers.0.narrow.up.weight"].abs().max() > 0
    assert len(list(tmp_path.glob("cache/encoded-*/*/*"))) == 4  # two to train on, two held out


def test_a_wrong_encoder_is_explained(small, tmp_path):
    with pytest.raises(streamguard.ModelError, match="with enough layers"):
        small.model_copy(update={"layers": 4}).build()
    with pytest.raises(streamguard.ModelError, match="cannot get the encoder"):
        Wav2vecSettings(encoder={"name": str(tmp_path)}).build()
