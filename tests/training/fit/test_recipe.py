import pytest
import torch

from helpers import saved
from streamguard.errors import SettingsError
from streamguard.models.architectures.tfparn import TfparnSettings
from streamguard.models.store import read_model
from streamguard_training.fit.recipe import SHIPPED, read_recipe
from streamguard_training.fit.start import initial_network


@pytest.mark.parametrize("path", sorted(SHIPPED.glob("*.yaml")), ids=lambda path: path.stem)
def test_shipped_recipes_are_valid(path):
    assert read_recipe(path.stem).batch > 1


@pytest.mark.parametrize(
    "override, message",
    [
        ("optimiser.lerning_rate=1", "optimiser.lerning_rate: unknown key"),
        ("batch=0", "batch: Input should be greater"),
        ("steps", "cannot apply 'steps'"),
        ("steps.more=1", "cannot apply"),
        ("steps=[", "not valid YAML"),
    ],
)
def test_a_wrong_recipe_is_explained(override, message):
    with pytest.raises(SettingsError, match=message):
        read_recipe("blockwise", [override])


def test_a_recipe_extends_another_key_by_key(tmp_path):
    (tmp_path / "base.yaml").write_text("extends: coherence\noptimiser: {head_rate: 0.5}")
    (tmp_path / "mine.yaml").write_text("extends: base.yaml\nnetwork: {architecture: tfparn}")
    mine, shipped = read_recipe(str(tmp_path / "mine.yaml")), read_recipe("coherence")
    assert mine.optimiser == shipped.optimiser.model_copy(update={"head_rate": 0.5})
    assert mine.held_out == shipped.held_out and mine.network.layers == 6
    (tmp_path / "base.yaml").write_text("extends: mine.yaml")
    with pytest.raises(SettingsError, match=r"mine\.yaml extends itself"):
        read_recipe(str(tmp_path / "mine.yaml"))


@pytest.mark.parametrize(
    "source, widths", [("coherence", [320]), ("spaarsist", [320]), ("fused", [384, 320])]
)
def test_a_back_end_listens_through_whatever_it_starts_from(source, widths):
    network = initial_network(read_recipe("mosaic", [], source))
    lent = read_model(source).network.backbones()
    assert [member.width for member in network.backbones()] == widths
    for ours, theirs in zip(network.backbones(), lent, strict=True):
        torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=0)


def test_a_model_with_no_encoder_to_lend_is_named(tmp_path):
    path = saved(tmp_path / "plain", TfparnSettings(layers=1))
    with pytest.raises(SettingsError, match="plain has no encoder to lend"):
        read_recipe("mosaic", [], str(path))


def test_every_recipe_for_the_corpus_holds_out_the_same_clips():
    names = {path.stem for path in SHIPPED.glob("*.yaml") if "paper" not in path.stem}
    assert len({read_recipe(name, [], "fused").held_out for name in names - {"finetune"}}) == 1
