import numpy as np
import pytest
import torch

from helpers import inputs_of
from streamguard.features.cues import (
    BLOCK_VALUES,
    GROUPS,
    Cues,
    joined_moments,
    voice_quality,
    window_cues,
)
from streamguard.features.kinds import PhaseCoherence
from streamguard.models import int8
from streamguard.models.architectures.blockwise import BlockwiseSettings
from streamguard.models.architectures.coherence import CoherenceSettings
from streamguard.models.architectures.fusion import FusionSettings
from streamguard.models.architectures.mosaic import MosaicSettings
from streamguard.models.architectures.spaarsist import Aasist, SpaarsistSettings
from streamguard.models.architectures.tfparn import TfparnSettings
from streamguard.models.cost import multiply_adds
from streamguard.models.inference import prepare
from streamguard.models.network import Inputs, window_table
from streamguard.models.parts.encoders import OwnEncoderSettings

CPU = torch.device("cpu")
SMALL = BlockwiseSettings(width=64), CoherenceSettings(width=16, replay=True)
ENCODER = OwnEncoderSettings(members=SMALL, layers=2)
VARIANTS = MosaicSettings.model_fields["variant"].annotation.__args__
MEL = TfparnSettings().features.model_copy(update={"averaged": True})
PHASE = PhaseCoherence(averaged=True)
LONG = PhaseCoherence(averaged=True, length=1024, edges_hz=(62, 500, 3400))
EVERY = [
    CoherenceSettings(width=16, features=PHASE, more_phases=[LONG], spectrum=MEL),
    TfparnSettings(layers=1, features=MEL, phase=PHASE, encoder=ENCODER),
    *SMALL,
    TfparnSettings(layers=1),
    TfparnSettings(layers=1, pooling="mean", phase=PhaseCoherence()),
    CoherenceSettings(width=16, lines={"slopes": (1, 2, 3, 4, 5), "offsets": (5, 4, 3, 2, 1)}),
    CoherenceSettings(width=16, spectrum=SMALL[0].features, dilation=3, layers=4),
    FusionSettings(members=SMALL, weights=(0.5, 2)),
    *(MosaicSettings(encoder=ENCODER, variant=variant) for variant in VARIANTS),
    SpaarsistSettings(encoder=ENCODER),
    SpaarsistSettings(encoder=ENCODER, scoring="learnt", stack="mean", inference_ratio=0.5),
]


def built(settings):
    torch.manual_seed(0)
    return settings.build().eval()


@pytest.mark.parametrize("settings", EVERY, ids=lambda settings: settings.architecture)
def test_a_window_does_not_depend_on_its_batch(settings, genuine):
    network = built(settings)
    inputs = inputs_of(network, genuine)
    assert network.encode(inputs).shape[1] == network.row_width
    together = network(inputs, window_table([range(8), [3, 8]])).logits
    some = Inputs({feature: values[[3, 8]] for feature, values in inputs.items()})
    alone = network(some, window_table([[0, 1]])).logits
    torch.testing.assert_close(together[1:], alone)
    assert not torch.equal(together[:1], alone)


def test_pooling_by_block_equals_pooling_over_all_frames(genuine):
    network, frames = built(SMALL[0]), []
    network.attention[2].weight.data *= 30
    network.norm.register_forward_hook(lambda module, inputs, output: frames.append(output))
    logits = network(inputs_of(network, genuine), window_table([range(10)])).logits
    window = frames[0].flatten(0, 1)
    pooled = (network.attention(window).softmax(dim=0) * window).sum(dim=0, keepdim=True)
    torch.testing.assert_close(logits, network.head(pooled))


def test_features_that_cannot_lie_side_by_side_are_refused():
    with pytest.raises(ValueError, match="on all of a network's features"):
        CoherenceSettings(more_phases=[LONG])
    with pytest.raises(ValueError, match="a token for each two frames"):
        TfparnSettings(encoder=ENCODER)
    with pytest.raises(ValueError, match="reads every frame"):
        BlockwiseSettings(features=MEL)


def test_a_phase_network_inherits_across_features_and_widths(genuine):
    source, plain = built(SMALL[1]), PhaseCoherence(length=1024, edges_hz=LONG.edges_hz)
    source.state_dict()["stem.1.weight"][:, 456:] = source.state_dict()["stem.1.weight"][:, :456]
    heir = CoherenceSettings(width=16, replay=True, features=plain, more_phases=[PhaseCoherence()])
    (heir := heir.build().eval()).load_state_dict(heir.inherited_weights(source))
    inputs, windows = inputs_of(heir, genuine), window_table([range(8)])
    torch.testing.assert_close(heir(inputs, windows).logits, source(inputs, windows).logits)
    narrow = CoherenceSettings(width=8, features=PHASE, more_phases=[LONG]).build()
    narrow.load_state_dict(narrow.inherited_weights(source))
    middle_taps = narrow.layers[0][0].weight[:, 8:16], source.layers[0][0].weight[:8, 16:24]
    assert torch.equal(*middle_taps)


def test_tfparn_takes_its_layers_and_its_encoder_from_joined_models():
    parts = TfparnSettings(layers=1, phase=PhaseCoherence()), SMALL[1]
    source = built(FusionSettings(members=parts, weights=(1, 1)))
    encoder = OwnEncoderSettings(members=SMALL[1:])
    heir = TfparnSettings(layers=1, features=MEL, encoder=encoder).build()
    missing = heir.load_state_dict(heir.inherited_weights(source), strict=False).missing_keys
    assert {name.split(".")[0] for name in missing} == {"adapter"}
    torch.testing.assert_close(heir.layers.state_dict(), source.networks[0].layers.state_dict())
    torch.testing.assert_close(heir.backbones()[0].state_dict(), source.networks[1].state_dict())


def test_tfparn_keeps_its_size():
    assert sum(weight.numel() for weight in TfparnSettings().build().parameters()) == 4_846_275


def test_the_aasist_back_end_has_the_published_size():
    def size(**switches):
        graph = Aasist(1024, SpaarsistSettings(encoder=ENCODER, **switches))
        return sum(weight.numel() for weight in graph.parameters())

    assert [size(scoring="learnt"), size(), size(stack="mean")] == [611_784, 611_522, 605_122]


def test_the_inference_ratio_changes_without_retraining(genuine):
    sparse, dense = (built(SpaarsistSettings(encoder=ENCODER, inference_ratio=r)) for r in (0.1, 1))
    dense.load_state_dict(sparse.state_dict())
    arguments = inputs_of(sparse, genuine), window_table([range(8)])
    assert not torch.equal(sparse(*arguments).logits, dense(*arguments).logits)
    assert multiply_adds(sparse) < multiply_adds(dense)


def test_multiply_adds_match_a_count_by_hand():
    layer = 4 * 256**2 + 2 * 256 * 1024 + 2 * 400 * 256
    window = 50 * 160 * 256 + 400 * (layer + 256 * 128 + 128) + 256 * 128 + 128 * 2
    assert multiply_adds(built(TfparnSettings(layers=1))) == 2 * window


def test_the_adversaries_push_the_embedding_the_other_way():
    network, embedding = built(MosaicSettings(encoder=ENCODER)).train(), torch.randn(4, 640)
    logits = network.decide(embedding.requires_grad_()).auxiliary[1]
    (reversed_,) = torch.autograd.grad(logits.sum(), embedding)
    unreversed = network.generator_head(torch.nn.functional.layer_norm(embedding, (640,)))
    (plain,) = torch.autograd.grad(unreversed.sum(), embedding)
    torch.testing.assert_close(reversed_, -plain)


def cues_of(samples):
    analyse = Cues().start()
    blocks = torch.tensor(np.array([analyse(block) for block in samples[:64_000].reshape(8, -1)]))
    assert blocks.shape == (8, BLOCK_VALUES)
    return window_cues(blocks[None], torch.full((1, 8, 1), 1 / 8))[0]


@pytest.mark.parametrize("level", [0, 0.1])
def test_silent_and_unvoiced_windows_have_152_finite_cues(level):
    cues = cues_of(level * np.random.default_rng(0).standard_normal(64_000, np.float32))
    assert len(cues) == sum(GROUPS.values()) == 152 and cues.isfinite().all()


def test_cues_do_not_depend_on_level(genuine):
    torch.testing.assert_close(cues_of(genuine / 8), cues_of(genuine), atol=0.05, rtol=0.01)


def test_voice_quality_measures_jitter():
    def jitter(spread):
        periods = np.random.default_rng(0).integers(130 - spread, 131 + spread, 60)
        cycles = [np.exp(-np.arange(n) / 15) * np.sin(np.arange(n) / 4) for n in periods]
        return voice_quality(np.concatenate(cycles))[1], abs(np.diff(periods)).mean() / 130

    for measured, true in map(jitter, (0, 2)):
        assert measured == pytest.approx(true, abs=0.002)


def test_the_moments_of_blocks_join_to_those_of_the_window():
    frames = torch.randn(1, 8, 50, 3) + torch.randn(1, 8, 1, 3)
    joined = joined_moments(frames.mean(2), frames.std(2, correction=0), torch.tensor(1 / 8))
    torch.testing.assert_close(joined, (frames.mean((1, 2)), frames.std((1, 2), correction=0)))


def test_a_fusion_runs_a_shared_encoder_once(genuine):
    members = (SMALL[0], SpaarsistSettings(encoder=OwnEncoderSettings(members=SMALL[:1])))
    fusion = built(FusionSettings(members=members, weights=(1, 1)))
    arguments, runs = (inputs_of(fusion, genuine), window_table([range(8)])), []
    copies = fusion.members[0], fusion.members[1].encoder.members[0]
    for copy in copies:
        copy.conv1.register_forward_hook(lambda *_: runs.append(1))
    prepare(fusion, CPU)(*arguments)
    assert len(runs) == 2
    copies[1].load_state_dict(copies[0].state_dict())
    shared = prepare(fusion, CPU)(*arguments).logits
    assert len(runs) == 3
    torch.testing.assert_close(shared, fusion(*arguments).logits)


@pytest.mark.skipif(not int8.available(), reason="needs an x86 processor")
@pytest.mark.parametrize("settings", [BlockwiseSettings(), CoherenceSettings(), EVERY[2]])
@torch.inference_mode()
def test_int8_is_used_for_rounded_weights_and_stays_close(settings, genuine, monkeypatch):
    def outputs(network):
        encoded = network.encode(inputs)
        return (
            encoded if network.abilities.scores_single_blocks else network.attend(encoded, table)[0]
        )

    network = built(settings)
    inputs, table = inputs_of(network, genuine), window_table([range(8)])
    assert torch.equal(outputs(prepare(network, CPU)), outputs(network))
    int8.round_weights(network)
    exact = outputs(network.half().float())
    assert 1e-5 < (outputs(prepare(network, CPU)) - exact).norm() / exact.norm() < 0.02
    monkeypatch.setenv("STREAMGUARD_PRECISION", "fp32")
    assert torch.equal(outputs(prepare(network, CPU)), exact)
