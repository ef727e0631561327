import gzip
import subprocess
import sys
import time

import numpy as np
import pytest
import soundfile
import torch
from safetensors.torch import load_file, save_file
from scipy import signal
from transformers import WhisperConfig, WhisperForConditionalGeneration

import streamguard
from helpers import COMMAND, GENUINE, command, run_stream
from streamguard.errors import SettingsError, TrainingError
from streamguard.models.architectures.blockwise import BlockwiseSettings, on_whisper_scale
from streamguard.models.network import Auxiliary, Inputs, Opinion
from streamguard.models.store import read_model
from streamguard_training.augment import codecs
from streamguard_training.augment.effects import Augmentation, Augmenter
from streamguard_training.augment.playback import loudspeaker
from streamguard_training.data.cache import ClipCache
from streamguard_training.data.corpus import build_corpus
from streamguard_training.data.manifest import Clip, read_manifests
from streamguard_training.data.sampling import HeldOut, draw_weights
from streamguard_training.fit.batches.crops import Crops
from streamguard_training.fit.batches.targets import Targets
from streamguard_training.fit.losses import Loss
from streamguard_training.fit.muon import orthogonalised
from streamguard_training.fit.pretrained import Pretrained
from streamguard_training.fit.recipe import SHIPPED, read_recipe
from streamguard_training.fit.start import initial_network
from streamguard_training.fit.trainer import SEED_STRIDE
from streamguard_training.run import train

SMALL = ["network.layers=1", "steps=24", "batch=8", "checkpoint_every=4", "augmentation={}"]
SHORT_CHECKS = ["validation_batches=2", "calibration_batches=4"]
SMALL += [*SHORT_CHECKS, "held_out.repos=[held]", "teacher=null", "start_from=null"]
SMALL += ["network.dropout=0.1", "optimiser.muon_rate=2e-3"]


def train_words(manifest, out):
    overrides = [word for override in SMALL for word in ("--set", override)]
    return ["train", "tfparn", "--manifest", manifest, "--out", out, "--threads", "1", *overrides]


@pytest.fixture(scope="module")
def trained(manifest, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    result = command(*train_words(manifest, out))
    assert result.stdout == f"{out / 'model.safetensors'}\n", result.stderr
    return out


def test_a_trained_model_loads_and_has_learnt(trained, genuine, synthetic):
    detector = streamguard.load(trained / "model.safetensors")
    scores = [run_stream(detector, [clip])[1].spoof_score for clip in (genuine, synthetic)]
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
    batches = Crops(recipe, network, clips, tmp_path / "cache").source(clips[:2])
    for number in (1, 2):
        batch = batches[number]
        torch.manual_seed(recipe.seed * SEED_STRIDE + number)
        recipe.loss(batch.opinion(network), batch.targets).backward()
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
    name = "members.1.head.1.weight"
    assert 0 < (tuned[name] - shipped[name]).abs().max() < 0.01


@pytest.mark.parametrize(
    "override", ["precision=bf16", "teacher=blockwise", "network.pooling=mean"]
)
def test_a_switch_changes_what_is_learnt(manifest, tmp_path, override):
    def learnt(*more):
        recipe = read_recipe("tfparn", [*SMALL, "steps=2", "batch=4", *more])
        return load_file(train(recipe, [manifest], tmp_path / str(len(more))))["head.1.weight"]

    assert not torch.equal(learnt(override), learnt())


def test_a_frozen_encoder_runs_once_for_each_cached_batch(manifest, tmp_path):
    small = [*SHORT_CHECKS, "steps=6", "batch=6", "cached_batches=2", "held_out.repos=[held]"]
    written = []
    for variant in ("six_tokens", "single_query"):
        recipe = read_recipe("mosaic", [*small, f"network.variant={variant}"])
        model = read_model(train(recipe, [manifest], tmp_path / variant, tmp_path / "cache"))
        written.append({p: p.stat().st_mtime_ns for p in tmp_path.glob("cache/encoded-*/*")})
    assert written[0] and written[0] == written[1]
    ours, theirs = model.network.encoder.members[1], read_model("default").network.members[1]
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=0)


def test_a_model_of_another_shape_cannot_be_started_from(manifest, tmp_path):
    with pytest.raises(TrainingError, match="does not fit"):
        train(read_recipe("tfparn", SMALL, "blockwise"), [manifest], tmp_path)


@pytest.mark.parametrize("path", sorted(SHIPPED.glob("*.yaml")), ids=lambda path: path.stem)
def test_shipped_recipes_are_valid(path):
    assert read_recipe(path.stem).batch > 1


def test_a_worse_loudspeaker_has_less_bass():
    noise, bass = np.random.default_rng(0).uniform(-1, 1, 16_000), []
    for grade in range(3):
        played = [loudspeaker(noise, grade, np.random.default_rng(seed)) for seed in range(8)]
        power = signal.welch(np.array(played), 16_000, nperseg=400)[1]
        bass.append(np.log(power[:, 4] / power[:, 25:50].mean(axis=1)).mean())
    assert bass[0] > bass[1] + 1 > bass[2] + 2


def test_a_run_is_not_resumed_under_another_recipe(manifest, trained):
    with pytest.raises(TrainingError, match="another seed"):
        train(read_recipe("tfparn", [*SMALL, "seed=5"]), [manifest], trained)


def test_a_damaged_checkpoint_is_named(manifest, tmp_path):
    (tmp_path / "checkpoint.safetensors").write_bytes(b"half")
    with pytest.raises(TrainingError, match=r"checkpoint\.safetensors is damaged"):
        train(read_recipe("tfparn", SMALL), [manifest], tmp_path)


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


def test_held_out_speakers_and_repositories_stay_out_of_training(tmp_path):
    clips = [
        Clip(tmp_path / str(n), ("genuine", "spoof")[n % 2], f"r{n % 7}", speaker=f"s{n % 51}")
        for n in range(1000)
    ]
    training, held_out = HeldOut(repos=("r0",), speaker_share=0.3).split(clips)
    speakers = {clip.speaker for clip in held_out if clip.repo != "r0"}
    assert speakers and len(training) + len(held_out) == 1000
    assert not any(clip.repo == "r0" or clip.speaker in speakers for clip in training)


def test_labels_are_drawn_evenly_and_large_sources_less(tmp_path):
    clips = [Clip(tmp_path, "spoof", "large")] * 9
    weights = draw_weights([*clips, Clip(tmp_path, "spoof", "small"), Clip(tmp_path, "genuine")])
    assert [weights[:9].sum(), *weights[9:]] == pytest.approx([3 / 8, 1 / 8, 1 / 2])


def test_the_loss_matches_the_papers_formula():
    logits, labels = torch.tensor([[2.0, 0], [0.5, 1], [0, 1]]), torch.tensor([0, 0, 1])
    right = 1 / (1 + np.exp([-2, 0.5, -1]))
    focal = np.mean(-0.5 * (1 - right) ** 2 * np.log(right))
    targets = Targets(labels, torch.tensor([-1, 2, -1]), torch.tensor([-1, -1, 5]))
    plain = Loss()(Opinion(logits), targets).item()
    assert plain == pytest.approx(focal + 0.3 * (0 + 0.5) / 2)
    assert Loss()(Opinion(logits[:2]), Targets(*(column[:2] for column in targets))).isfinite()
    auxiliary = Auxiliary(torch.tensor([7.0, 99, 99]), torch.zeros(3, 6), torch.zeros(3, 3))
    mosaic = Loss()(Opinion(logits, None, torch.tensor([3.0, 99, 99]), auxiliary), targets).item()
    assert mosaic - plain == pytest.approx(0.05 * 3 + 0.01 * 7 + 0.1 * np.log(6 * 3))
    taught = Loss()(Opinion(logits), targets, torch.tensor([-99.0, -99, 99])).item()
    assert taught - plain == pytest.approx(-np.log(right).mean())


def test_muon_agrees_with_the_singular_value_decomposition():
    matrix = torch.randn(40, 12, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    torch.testing.assert_close(orthogonalised(matrix), left @ right, atol=1e-4, rtol=0)


@pytest.mark.parametrize("effect", Augmentation.model_fields)
def test_each_effect_changes_speech_and_leaves_it_speech(detector, genuine, tmp_path, effect):
    clips = [Clip(tmp_path / f"{label}.wav", label) for label in ("noise", "rir")]
    for clip, decay in zip(clips, (1, 0.99), strict=True):
        sound = np.random.default_rng(0).uniform(-1, 1, 4000) * decay ** np.arange(4000)
        soundfile.write(clip.path, sound, 16_000)
    (cache := ClipCache(tmp_path / "cache")).fill(clip.path for clip in clips)
    original = genuine[:32_000] / abs(genuine[:32_000]).max()
    for seed in range(4):
        changed = Augmenter(Augmentation(**{effect: 1}), clips, cache)(
            original, np.random.default_rng(seed)
        )
        assert not np.array_equal(changed, original)
        assert run_stream(detector, [changed])[1].speech_s >= 1


@pytest.mark.parametrize("codec", [*codecs.FFMPEG, *codecs.SNDFILE])
def test_a_codec_returns_a_lossy_copy(genuine, codec):
    copy = codecs.round_trip(genuine, 16_000, codec, np.random.default_rng(0))
    likeness = (
        signal.correlate(copy, genuine).max() / np.linalg.norm(copy) / np.linalg.norm(genuine)
    )
    assert likeness > 0.8 and not np.allclose(copy[: genuine.size], genuine, atol=1e-4)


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
    Pretrained(name=str(tmp_path)).load_into(network)
    network.norm.register_forward_pre_hook(lambda _, inputs: seen.update(ours=inputs[0]))
    whisper.layer_norm.register_forward_pre_hook(lambda _, inputs: seen.update(theirs=inputs[0]))
    network.encode(Inputs({network.features[0]: (blocks := torch.randn(2, 50, 80))}))
    whisper(on_whisper_scale(blocks, 70).transpose(1, 2))
    torch.testing.assert_close(seen["ours"], seen["theirs"], atol=1e-3, rtol=1e-4)
    with pytest.raises(TrainingError, match="does not fit"):
        Pretrained(name=str(tmp_path)).load_into(BlockwiseSettings(width=64).build())


def test_the_corpus_is_cloned_and_unpacked(tmp_path, monkeypatch, capsys):
    origin = tmp_path / "hub/owner/clips.git"
    subprocess.run(["git", "init", "--quiet", "--bare", origin], check=True)
    blob = subprocess.check_output(["git", "-C", origin, "hash-object", "-w", GENUINE], text=True)
    monkeypatch.setenv("GIT_CONFIG_COUNT", "1")
    monkeypatch.setenv("GIT_CONFIG_KEY_0", f"url.{tmp_path}/hub/.insteadOf")
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", "https://github.com/")
    rows = ["repo blob ext label system speaker", f"owner/clips {blob.strip()} .flac bonafide - s1"]
    rows.append(f"owner/gone {'0' * 40} .wav spoof - -")
    (tmp_path / "index.gz").write_bytes(gzip.compress("\n".join(rows).replace(" ", "\t").encode()))
    manifest = build_corpus(tmp_path / "index.gz", tmp_path / "clones", tmp_path / "out", False)
    (clip,) = read_manifests([manifest])
    assert (clip.label, clip.repo, clip.speaker) == ("genuine", "owner/clips", "s1")
    assert clip.path.read_bytes() == GENUINE.read_bytes()
    assert "cannot clone owner/gone" in capsys.readouterr().err
