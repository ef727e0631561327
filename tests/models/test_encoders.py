import pytest
import torch
import transformers
from safetensors.torch import load_file

import streamguard
from helpers import inputs_of, run_stream, saved
from streamguard.models.architectures.blockwise import on_whisper_scale
from streamguard.models.architectures.mosaic import MosaicSettings
from streamguard.models.parts.encoders import HubEncoderSettings
from streamguard.models.store import read_model
from streamguard_training.fit.recipe import read_recipe
from streamguard_training.run import train

SIZES = {
    "hidden_size": 16,
    "num_hidden_layers": 24,
    "num_attention_heads": 2,
    "intermediate_size": 16,
    "conv_dim": (8,) * 7,
    "num_conv_pos_embeddings": 16,
    "num_conv_pos_embedding_groups": 2,
}
LARGE = {"do_stable_layer_norm": True, "feat_extract_norm": "layer", "conv_bias": True}
HEADS = {"encoder_attention_heads": 2, "decoder_attention_heads": 2}
CONFIGS = {
    "wavlm": transformers.WavLMConfig(**SIZES, **LARGE),
    "xls-r": transformers.Wav2Vec2Config(**SIZES, **LARGE),
    "wav2vec2": transformers.Wav2Vec2Config(**SIZES),
    "hubert": transformers.HubertConfig(**SIZES),
    "whisper": transformers.WhisperConfig(
        d_model=16, encoder_layers=6, decoder_layers=1, max_source_positions=200, **HEADS
    ),
}


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoders")
    for name, config in CONFIGS.items():
        torch.manual_seed(0)
        transformers.AutoModel.from_config(config).save_pretrained(folder / name)
    return folder


@pytest.mark.parametrize("name", CONFIGS)
def test_a_cut_encoder_gives_the_layers_of_the_whole_one(hub, name, genuine):
    encoder = HubEncoderSettings(name=str(hub / name), layers=(1, 3), context="window").build()
    inputs = inputs_of(encoder, genuine[:64_000])
    (feature,) = inputs
    window = inputs[feature] = inputs[feature].flatten(0, 1)[None]
    whole = transformers.AutoModel.from_pretrained(hub / name)
    if name == "whisper":
        theirs = whole.encoder(on_whisper_scale(window, 70).mT, output_hidden_states=True)
    else:
        scaled = torch.nn.functional.pad((window - window.mean()) / window.std(), (0, 80))
        theirs = whole(scaled, output_hidden_states=True)
    expected = torch.stack(theirs.hidden_states[1:4], dim=1)
    torch.testing.assert_close(encoder.train()(inputs), expected, atol=1e-3, rtol=1e-3)
    assert not any(".layers.3." in key for key, _ in encoder.named_parameters())


@pytest.mark.parametrize("name", ["hubert", "whisper"])
@pytest.mark.parametrize("context", ["block", "window"])
def test_a_model_streams_and_stores_none_of_the_published_weights(
    hub, name, context, genuine, tmp_path
):
    encoder = HubEncoderSettings(name=str(hub / name), layers=(0, 2), context=context)
    path = saved(tmp_path / "model", MosaicSettings(encoder=encoder))
    assert not any(key.startswith("encoder.") for key in load_file(path))
    network = read_model(path).network
    assert network.encode(inputs_of(network, genuine)).shape[1] == network.row_width
    verdicts, _ = run_stream(streamguard.load(path, "cpu"), [genuine])
    assert verdicts[-1].reconstruction_error > 0


@pytest.mark.parametrize("paper, name", [("mosaic-paper", "wavlm"), ("spaarsist-paper", "xls-r")])
def test_both_stages_of_a_papers_recipe_run(hub, paper, name, manifest, tmp_path):
    small = [
        "steps=2",
        "batch=4",
        "validation_batches=2",
        "calibration_batches=2",
        "precision=fp32",
    ]
    small += ["held_out.repos=[held]", f"network.encoder.name={hub / name}"]
    first = train(read_recipe(paper, small), [manifest], tmp_path / "1", compute="cpu")
    recipe = read_recipe(f"{paper}-2", [*small, "optimiser.learning_rate=0.01"], str(first))
    second = load_file(train(recipe, [manifest], tmp_path / "2", compute="cpu"))
    top, published = "encoder.layers.17.feed_forward.output_dense.weight", hub / name
    change = second[f"encoder.model.{top}"] - load_file(published / "model.safetensors")[top]
    assert change.abs().max() > 1e-3
    assert not any("feature_extractor" in key for key in second)


def test_a_wrong_encoder_is_explained(hub, tmp_path):
    with pytest.raises(streamguard.ModelError, match="has 6 layers, not 7"):
        HubEncoderSettings(name=str(hub / "whisper"), layers=(1, 7)).build()
    with pytest.raises(streamguard.ModelError, match="cannot get the encoder"):
        HubEncoderSettings(name=str(tmp_path), layers=(1, 2)).build()
    transformers.BertConfig().save_pretrained(tmp_path)
    with pytest.raises(streamguard.ModelError, match="is a bert; use wavlm"):
        HubEncoderSettings(name=str(tmp_path), layers=(1, 2)).build()
