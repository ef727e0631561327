import re
import subprocess
import sys
import time
from collections import Counter

import pytest
import soundfile
import torch
from safetensors.torch import load_file

import streamguard
from helpers import COMMAND, command, manifest_of, run_stream
from streamguard.errors import TrainingError
from streamguard.models.store import read_model
from streamguard_training.data.cache import ClipCache
from streamguard_training.data.manifest import read_manifests
from streamguard_training.fit.batches import takes
from streamguard_training.fit.batches.crops import Crops
from streamguard_training.fit.checkpoint import Checkpoint
from streamguard_training.fit.recipe import read_recipe
from streamguard_training.fit.start import initial_network
from streamguard_training.fit.trainer import SEED_STRIDE
from streamguard_training.run import train

SMALL = ["network.layers=1", "steps=24", "batch=8", "checkpoint_every=4", "augmentation={}"]
SHORT_CHECKS = ["validation_batches=2", "calibration_batches=4"]
SMALL += [*SHORT_CHECKS, "held_out.repos=[held]", "teacher=null", "start_from=null"]
SMALL += ["network.dropout=0.1", "optimiser.muon_rate=2e-3"]
CACHED = [*SHORT_CHECKS, "steps=6", "batch=6", "cached_batches=2", "held_out.repos=[held]"]
CACHED += ["augmentation={}"]


def cached_batches(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("cache/encoded-*/*/*")}


def train_words(manifest, out):
    overrides = [word for override in SMALL for word in ("--set", override)]
    return ["train", "tfparn", "--manifest", manifest, "--out", out, "--threads", "1", *overrides]


@pytest.fixture(scope="module")
def trained(manifest, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    result = command(*train_words(manifest, out))
    assert result.stdout == f"{out / 'model.safetensors'}\n", result.stderr
    return out


@pytest.fixture(scope="module")
def manifest(tmp_path_factory, genuine, synthetic):
    """Only the first three seconds of each example, so that the rest is new to a model."""
    return manifest_of(tmp_path_factory.mktemp("corpus"), genuine[:48_000], synthetic[:48_000])


def test_a_trained_model_tells_apart_speech_that_it_has_not_heard(trained, genuine, synthetic):
    detector = streamguard.load(trained / "model.safetensors")
    scores = [run_stream(detector, [clip[48_000:]])[1].spoof_score for clip in (genuine, synthetic)]
    assert scores[0] < -1 and scores[1] > 1


def test_a_killed_run_resumes_to_the_same_weights(manifest, trained, tmp_path):
    with subprocess.Popen([*COMMAND, *train_words(manifest, tmp_path)]) as run:
        while not (tmp_path / "checkpoint.safetensors").exists():
            assert run.poll() is None
            time.sleep(0.01)
        run.kill()
    assert not (tmp_path / "model.safetensors").exists()
    assert "Resuming after step" in command(*train_words(manifest, tmp_path)).stderr
    resumed, whole = (load_file(out / "model.safetensors") for out in (tmp_path, trained))
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0)


def test_two_processes_average_their_gradients(manifest, tmp_path):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launcher += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    words = [*train_words(manifest, tmp_path), "--set", "steps=1", "--compute", "cpu"]
    subprocess.run([*launcher, "-m", "streamguard", *words], check=True, timeout=300)
    recipe, clips = read_recipe("tfparn", SMALL), read_manifests([manifest])
    network = initial_network(recipe)
    batches = Crops(recipe, network, clips, ClipCache(tmp_path / "cache")).source(clips[:2])
    for number in (1, 2):
        batch = batches[number]
        torch.manual_seed(recipe.seed * SEED_STRIDE + number)
        recipe.loss(network, batch.output(network), batch.targets).backward()
    summed, saved = network.head[4].weight.grad, load_file(tmp_path / "checkpoint.safetensors")
    (momentum,) = (v for k, v in saved.items() if k.endswith("exp_avg") and v.shape == summed.shape)
    torch.testing.assert_close(
        momentum / momentum.norm(), summed / summed.norm(), atol=1e-4, rtol=0
    )
    assert (tmp_path / "model.safetensors").exists()


def test_fine_tuning_is_one_command_on_two_folders(genuine, synthetic, tmp_path):
    for label, clip in (("genuine", genuine), ("spoof", synthetic)):
        (tmp_path / label).mkdir()
        for number in range(12):
            soundfile.write(tmp_path / label / f"{number}.wav", clip[500 * number :], 16_000)
    words = [word for key in ("steps=2", "batch=6", *SHORT_CHECKS) for word in ("--set", key)]
    result = command("train", "finetune", "--manifest", tmp_path, "--out", tmp_path / "run", *words)
    tuned, shipped = (
        read_model(n).network.state_dict() for n in (result.stdout.strip(), "default")
    )
    name = next(key for key in shipped if key.endswith("head.1.weight"))
    assert re.search(r"held-out crops: [\d.]+ % before, [\d.]+ % after", result.stderr)
    assert 0 < (tuned[name] - shipped[name]).abs().max() < 0.01


@pytest.mark.parametrize(
    "override", ["precision=bf16", "teacher=coherence", "network.pooling=mean"]
)
def test_a_switch_changes_what_is_learnt(manifest, tmp_path, override):
    def learnt(*more):
        recipe = read_recipe("tfparn", [*SMALL, "steps=2", "batch=4", *more])
        return load_file(train(recipe, [manifest], tmp_path / str(len(more))))["head.1.weight"]

    assert not torch.equal(learnt(override), learnt())


def test_a_frozen_encoder_runs_once_for_each_cached_batch(manifest, tmp_path):
    written = []
    for variant in ("six_tokens", "single_query"):
        recipe = read_recipe("mosaic", [*CACHED, f"network.variant={variant}"])
        model = read_model(train(recipe, [manifest], tmp_path / variant, tmp_path / "cache"))
        written.append(cached_batches(tmp_path))
    assert written[0] and written[0] == written[1]
    ours, theirs = model.network.encoder.members[0], read_model("coherence-4").network
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=0)


def test_a_resumed_run_finds_its_cached_batches(manifest, tmp_path, monkeypatch):
    save = Checkpoint.save  # only of step 3, as if the run had been killed after it
    monkeypatch.setattr(Checkpoint, "save", lambda self, step: step == 3 and save(self, step))
    written = []
    for _ in range(2):
        train(read_recipe("mosaic", [*CACHED, "checkpoint_every=3"]), [manifest], tmp_path)
        written.append(cached_batches(tmp_path))
    assert written[0] and written[0] == written[1]


def test_a_model_of_another_shape_cannot_be_started_from(manifest, tmp_path):
    with pytest.raises(TrainingError, match="does not fit"):
        train(read_recipe("tfparn", SMALL, "coherence"), [manifest], tmp_path)


def test_a_run_is_not_resumed_under_another_recipe(manifest, trained):
    with pytest.raises(TrainingError, match="another seed"):
        train(read_recipe("tfparn", [*SMALL, "seed=5"]), [manifest], trained)


def test_a_damaged_checkpoint_is_named(manifest, tmp_path):
    (tmp_path / "checkpoint.safetensors").write_bytes(b"half")
    with pytest.raises(TrainingError, match=r"checkpoint\.safetensors is damaged"):
        train(read_recipe("tfparn", SMALL), [manifest], tmp_path)


def test_a_finished_run_can_move_back_towards_its_start(manifest, trained, tmp_path):
    def head(share, *more):
        settings = [*SMALL, "steps=2", "batch=4", "optimiser.head_rate=0.1", f"keep_start={share}"]
        recipe = read_recipe("tfparn", [*settings, *more], str(trained / "model.safetensors"))
        return load_file(train(recipe, [manifest], tmp_path))["head.1.weight"].float()

    start, end = load_file(trained / "model.safetensors")["head.1.weight"].float(), head(0)
    assert (end - start).abs().max() > 0.01
    torch.testing.assert_close(head(0.25), end.lerp(start, 0.25), atol=1e-3, rtol=0)
    other = (tmp_path / "model.safetensors").rename(tmp_path / "other")
    blended = head(0.5, f"earlier_start={other}")
    torch.testing.assert_close(blended, end.lerp(start, 0.125), atol=1e-3, rtol=0)


def test_earlier_steps_weigh_as_much_as_the_last(manifest, tmp_path):
    def head(steps):
        settings = [*SMALL, "steps=4", "batch=4", "optimiser.head_rate=0.1"]
        recipe = read_recipe("tfparn", [*settings, f"average_with={steps}"])
        return load_file(train(recipe, [manifest], tmp_path))["head.1.weight"].float()

    mean, last = head([1, 2]), head([])
    kept = [load_file(tmp_path / f"step-{step}.safetensors")["head.1.weight"] for step in (1, 2)]
    assert (mean - last).abs().max() > 0.01
    torch.testing.assert_close(mean, (sum(kept) + last) / 3, atol=1e-3, rtol=0)
    with pytest.raises(TrainingError, match="take 3 out of average_with"):
        head([3])


def test_a_finished_run_refuses_other_clips(manifest, trained):
    with pytest.raises(TrainingError, match="has finished, on other clips"):
        train(read_recipe("tfparn", SMALL), [manifest, manifest], trained)


def test_a_run_can_be_lengthened_until_its_rates_fall(manifest, tmp_path, monkeypatch):
    def run(steps, out):
        recipe = read_recipe(
            "tfparn", [*SMALL, "batch=4", "optimiser.fall_steps=2", f"steps={steps}"]
        )
        return load_file(train(recipe, [manifest], tmp_path / out))

    def save_and_stop(self, step, save=Checkpoint.save):
        save(self, step)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "save", save_and_stop)
        run(100, "stopped")
    torch.testing.assert_close(run(6, "stopped"), run(6, "whole"), rtol=0, atol=0)
    with pytest.raises(TrainingError, match="another steps"):
        run(9, "whole")


def test_a_reused_take_is_simulated_once_and_cropped_anew(manifest, tmp_path, monkeypatch):
    monkeypatch.setattr(takes, "SETS_BETWEEN_USES", 1)
    recipe, clips = read_recipe("tfparn", [*SMALL, "reuse=2"]), read_manifests([manifest])
    batches = Crops(recipe, recipe.network.build(), clips, ClipCache(tmp_path)).source(clips)
    first = batches[10]
    (kept,) = tmp_path.glob("takes-*/*")
    again = batches[13]
    assert list(kept.parent.iterdir()) == [kept]
    assert torch.equal(first.targets.labels, again.targets.labels)
    (feature,) = first.inputs
    assert not torch.equal(first.inputs[feature][0], again.inputs[feature][0])
    batches[15]
    assert not kept.exists()
    assert torch.equal(batches[13].inputs[feature], again.inputs[feature])


def test_no_early_take_is_used_much_more_than_its_share(manifest, tmp_path, monkeypatch):
    recipe, clips = read_recipe("tfparn", ["reuse=6"]), read_manifests([manifest])
    (cache := ClipCache(tmp_path)).fill(clips)
    source, asked = takes.Takes(recipe, clips, cache, None, tmp_path), []
    monkeypatch.setattr(takes, "_read", asked.append)
    for number in range(9000):
        source.for_batch(number, None)
    assert max(Counter(asked).values()) <= 2 * recipe.reuse
