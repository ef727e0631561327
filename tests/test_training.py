import gzip
import subprocess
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
from streamguard.models import BlockwiseSettings
from streamguard_training import codecs
from streamguard_training.augment import Augmentation, Augmenter
from streamguard_training.cache import ClipCache
from streamguard_training.calibrate import fit_calibration
from streamguard_training.corpus import build_corpus
from streamguard_training.losses import Loss
from streamguard_training.manifest import Clip, read_manifests
from streamguard_training.metrics import equal_error_rate
from streamguard_training.muon import orthogonalised
from streamguard_training.pretrained import Pretrained
from streamguard_training.recipe import read_recipe
from streamguard_training.run import train
from streamguard_training.sampling import HeldOut, draw_weights
from streamguard_training.trials import Trials

SMALL = ["network.layers=1", "steps=24", "batch=8", "checkpoint_every=4", "augmentation={}"]
SMALL += ["validation_batches=2", "calibration_batches=2", "held_out.repos=[held]"]
SMALL += ["network.dropout=0.1", "optimiser.muon_rate=2e-3"]


@pytest.fixture(scope="module")
def manifest(tmp_path_factory, genuine, synthetic):
    folder, lines = tmp_path_factory.mktemp("corpus"), ["path,label,repo"]
    for repo in ("kept", "held"):
        for label, clip in (("genuine", genuine), ("spoof", synthetic)):
            soundfile.write(folder / f"{repo}-{label}.wav", clip, 16_000)
            lines.append(f"{repo}-{label}.wav,{label},{repo}")
    (folder / "manifest.csv").write_text("\n".join(lines))
    return folder / "manifest.csv"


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


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffPath;Label\r\nä b.wav;Bona-fide\r\n;\r\n",
        "Our clips\n\nlabel\tpath\tnotes\nreal\tä b.wav\n",
        "path,label\na\u0308 b.wav,human",
        'path, label\n"ä b.wav", GENUINE \n',
    ],
)
def test_manifests_as_people_save_them(tmp_path, text):
    (tmp_path / "ä b.wav").touch()
    (tmp_path / "list.csv").write_bytes(text.encode())
    assert read_manifests([tmp_path / "list.csv"]) == [Clip(tmp_path / "ä b.wav", "genuine")]


@pytest.mark.parametrize(
    "content, message",
    [
        (b"path,label\na.wav,1\n", "line 2: unknown label '1'"),
        (b"path,label\ngone.wav,fake\n", r"1 of 1 clips are missing.*gone\.wav"),
        (b"a.wav,fake\n", "no header"),
        ("path,label".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_wrong_manifest_is_explained(tmp_path, content, message):
    (tmp_path / "list.csv").write_bytes(content)
    with pytest.raises(TrainingError, match=message):
        read_manifests([tmp_path / "list.csv"])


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
    assert Loss()(logits, labels).item() == pytest.approx(focal + 0.3 * (0 + 0.5) / 2)
    assert Loss()(logits[:2], labels[:2]).isfinite()


def test_equal_error_rate():
    assert equal_error_rate(np.array([1, -1, -2, -3]), np.array([3, 2, 0, -1.5])) == 25


def test_muon_agrees_with_the_singular_value_decomposition():
    matrix = torch.randn(40, 12, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    torch.testing.assert_close(orthogonalised(matrix), left @ right, atol=1e-4, rtol=0)


def test_calibration_recovers_a_known_likelihood_ratio():
    spoofed = np.arange(40_000) % 2 == 1
    ratios = np.random.default_rng(0).normal(np.where(spoofed, 2, -2), 2)
    fitted = fit_calibration([Trials(3 * ratios + 5, np.full(ratios.size, 4.0), spoofed)])
    assert [fitted.score(3 * ratio + 5, 4) for ratio in (-2, 2)] == pytest.approx([-2, 2], abs=0.1)
    assert np.mean(ratios[~spoofed] >= fitted.spoof_at) == pytest.approx(0.01, abs=0.002)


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
    network.encode(blocks := torch.randn(2, 50, 80))
    whisper((network.below_peak(blocks) / np.log(10) / 4 + 1.2).transpose(1, 2))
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
