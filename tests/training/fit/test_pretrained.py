import pytest
import torch
from safetensors.torch import save_file
from transformers import WhisperConfig, WhisperForConditionalGeneration

from streamguard.errors import TrainingError
from streamguard.models.architectures.blockwise import BlockwiseSettings, on_whisper_scale
from streamguard.models.network import Inputs
from streamguard.models.parts.published import Published
from streamguard_training.fit.pretrained import load_whisper


def test_the_encoder_computes_what_whisper_does(tmp_path):
    torch.manual_seed(0)
    sizes = {"encoder_attention_heads": 2, "decoder_attention_heads": 2, "encoder_ffn_dim": 512}
    config = WhisperConfig(
        d_model=128, encoder_layers=2, decoder_layers=1, max_source_positions=25, **sizes
    )
    whisper = WhisperForConditionalGeneration(config).model.encoder.eval()
    weights = {f"model.encoder.{k}": v.normal_(0, 0.2) for k, v in whisper.state_dict().items()}
    save_file(weights, tmp_path / "model.safetensors")
    network, seen = BlockwiseSettings(width=128).build().eval(), {}
    load_whisper(Published(name=str(tmp_path)), network)
    network.norm.register_forward_pre_hook(lambda _, inputs: seen.update(ours=inputs[0]))
    whisper.layer_norm.register_forward_pre_hook(lambda _, inputs: seen.update(theirs=inputs[0]))
    network.encode(Inputs({network.features[0]: (blocks := torch.randn(2, 50, 80))}))
    whisper(on_whisper_scale(blocks, 70).transpose(1, 2))
    torch.testing.assert_close(seen["ours"], seen["theirs"], atol=1e-3, rtol=1e-4)
    with pytest.raises(TrainingError, match="does not fit"):
        load_whisper(Published(name=str(tmp_path)), BlockwiseSettings(width=64).build())
