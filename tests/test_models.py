import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import streamguard
from streamguard.models import BlockwiseSettings, TfparnSettings
from streamguard.models.network import window_table
from streamguard.models.store import read_model, shipped_models, write_model


def test_the_shipped_tfparn_has_the_published_size():
    assert sum(weight.numel() for weight in read_model("tfparn").network.parameters()) == 4_846_275


@pytest.mark.parametrize("settings", [TfparnSettings(layers=1), BlockwiseSettings(width=64)])
def test_a_window_does_not_depend_on_its_batch(settings):
    torch.manual_seed(0)
    network, blocks = settings.build().eval(), 3 * torch.randn(9, 50, settings.features.bands)
    together = network(blocks, window_table([range(8), [3, 8]]))
    alone = network(blocks[[3, 8]], window_table([[0, 1]]))
    torch.testing.assert_close(together[1:], alone)
    assert not torch.allclose(together[:1], alone)


def test_pooling_by_block_equals_pooling_over_all_frames():
    torch.manual_seed(0)
    network, frames = BlockwiseSettings(width=64).build().eval(), []
    network.attention[2].weight.data *= 30
    network.norm.register_forward_hook(lambda module, inputs, output: frames.append(output))
    logits = network(3 * torch.randn(5, 50, 80), window_table([range(5)]))
    window = frames[0].flatten(0, 1)
    pooled = (network.attention(window).softmax(dim=0) * window).sum(dim=0, keepdim=True)
    torch.testing.assert_close(logits, network.head(pooled))


@pytest.mark.parametrize("name", ["blockwise", "tfparn"])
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
    (tmp_path / "bad").write_bytes(damage(shipped_models()["blockwise"].read_bytes()))
    with pytest.raises(streamguard.ModelError, match=r"bad is damaged.*copy it again"):
        streamguard.load(tmp_path / "bad")


@pytest.mark.parametrize("version, message", [("99", "upgrade"), (None, "not a streamguard model")])
def test_another_format_is_refused(tmp_path, version, message):
    shipped = shipped_models()["blockwise"]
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
