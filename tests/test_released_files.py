"""Files in released/ were written by the release that names their folder, and must always open."""

import json
import shutil

import pytest
from safetensors.torch import load_file

import streamguard
from helpers import ROOT, run_stream
from streamguard.models.store import read_model, write_model
from streamguard_training.fit.recipe import read_recipe
from streamguard_training.run import train

RELEASED = ROOT / "tests/released"


@pytest.mark.parametrize("release, eight_bit, margin", [("0.1.0", False, 1.75), ("0.2.0", True, 1)])
def test_a_model_gives_the_scores_that_it_gave(release, eight_bit, margin, synthetic, tmp_path):
    write_model(tmp_path / "saved-again", read_model(RELEASED / release / "model.safetensors"))
    expected = json.loads((RELEASED / release / "scores.json").read_text())
    for path in (RELEASED / release / "model.safetensors", tmp_path / "saved-again"):
        verdicts, _ = run_stream(detector := streamguard.load(path, "cpu"), [synthetic])
        assert [v.spoof_score for v in verdicts] == pytest.approx(expected, abs=0.1)
        assert detector.calibration.stretch_margin == margin
        assert read_model(path).network.eight_bit == eight_bit


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
@pytest.mark.parametrize("recipe", ["recipe.yaml", "checkpoint.safetensors"])
def test_a_checkpoint_resumes(release, recipe, manifest, tmp_path, capsys):
    shutil.copy(RELEASED / release / "checkpoint.safetensors", tmp_path)
    resumed = load_file(train(read_recipe(str(RELEASED / release / recipe)), [manifest], tmp_path))
    assert "Resuming after step 10" in capsys.readouterr().err
    name, finished = "head.1.weight", load_file(RELEASED / release / "model.safetensors")
    assert (resumed[name] - finished[name]).abs().max() < 1e-3
