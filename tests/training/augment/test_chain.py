import numpy as np
import pytest
import soundfile
from scipy import signal

from helpers import GENUINE, read, require_library, run_stream
from streamguard.errors import TrainingError
from streamguard.models.network import LINES
from streamguard_training.augment import codecs
from streamguard_training.augment.chain import Augmentation, Augmenter, Chances
from streamguard_training.augment.playback import loudspeaker
from streamguard_training.augment.suppressors import SUPPRESSORS, masked
from streamguard_training.data.cache import ClipCache
from streamguard_training.data.manifest import Clip
from streamguard_training.fit.batches.targets import line_of


def likeness(one, other):
    return np.abs(signal.correlate(one, other)).max() / np.linalg.norm(one) / np.linalg.norm(other)


def test_a_worse_loudspeaker_has_less_bass():
    noise, bass = np.random.default_rng(0).uniform(-1, 1, 16_000), []
    for grade in range(3):
        played = [loudspeaker(noise, grade, np.random.default_rng(seed)) for seed in range(8)]
        power = signal.welch(np.array(played), 16_000, nperseg=400)[1]
        bass.append(np.log(power[:, 4] / power[:, 25:50].mean(axis=1)).mean())
    assert bass[0] > bass[1] + 1 > bass[2] + 2


@pytest.mark.parametrize("effect", Chances.model_fields)
def test_each_effect_changes_speech_and_leaves_it_speech(detector, genuine, tmp_path, effect):
    clips = [Clip(tmp_path / f"{label}.wav", label) for label in ("noise", "rir")]
    for clip, decay in zip(clips, (1, 0.99), strict=True):
        sound = np.random.default_rng(0).uniform(-1, 1, 4000) * decay ** np.arange(4000)
        soundfile.write(clip.path, sound, 16_000)
    (cache := ClipCache(tmp_path / "cache")).fill(clips)
    original = genuine[:32_000] / abs(genuine[:32_000]).max()
    for seed in range(4):
        before = {"telephone": 1} if effect == "recorder" else {}
        changed, unchanged = (
            Augmenter(Augmentation(**chances), clips, cache)(
                original, np.random.default_rng(seed)
            ).samples
            for chances in (before | {effect: 1}, before)
        )
        assert not np.array_equal(changed, unchanged)
        assert run_stream(detector, [changed])[1].speech_s >= 1


@pytest.mark.parametrize("codec", [*codecs.FFMPEG, *codecs.SNDFILE])
def test_a_codec_returns_a_lossy_copy(genuine, codec):
    copy = codecs.round_trip(genuine, 16_000, codec, np.random.default_rng(0))
    assert likeness(copy, genuine) > 0.8 and not np.allclose(
        copy[: genuine.size], genuine, atol=1e-4
    )


@pytest.mark.parametrize("codec, rate", [("amr", 8000), ("g729", 8000), ("amr-wb", 16_000)])
def test_a_speech_codec_keeps_the_voice_and_conceals_lost_packets(codec, rate):
    for name in ("opencore-amrnb", "opencore-amrwb", "vo-amrwbenc", "bcg729"):
        require_library(name)
    voice = read(GENUINE, rate)
    whole, lossy = (
        codecs.round_trip(voice, rate, codec, np.random.default_rng(0), loss) for loss in (0, 0.1)
    )
    assert 0.6 < likeness(whole, voice) < 0.99
    assert 0.3 < likeness(lossy, voice) < likeness(whole, voice)


@pytest.mark.parametrize("name", ["subtraction", "afftdn", "speex", "webrtc", "mask"])
def test_a_suppressor_lowers_the_noise_and_keeps_the_voice(name, genuine):
    require_library("speexdsp")
    rng, voice = np.random.default_rng(1), np.pad(genuine, (32_000, 0))
    noisy = np.float32(voice + rng.normal(0, genuine.std() / 10, voice.size))
    cleaned = masked(noisy, voice, rng) if name == "mask" else SUPPRESSORS[name](noisy, [], rng)

    def contrast(samples):
        return samples[32_000:].std() / (samples[20_000:30_000].std() + 1e-9)

    assert contrast(cleaned) > 1.5 * contrast(noisy) and likeness(cleaned, voice) > 0.5


def test_a_neural_suppressor_asks_for_its_model(tmp_path):
    with pytest.raises(TrainingError, match="no model for the suppressor gtcrn"):
        Augmenter(Augmentation(suppressors=["gtcrn"]), [], ClipCache(tmp_path))


@pytest.mark.parametrize(
    "line, settings",
    [
        ("clear", {}),
        ("compressed", {"compression": 1, "wide_codecs": ["low-opus"]}),
        ("noisy", {"suppression": 1}),
        ("telephone", {"telephone": 1, "line_codecs": ["ulaw"]}),
        ("mobile", {"telephone": 1, "line_codecs": ["gsm"]}),
        ("mobile", {"telephone": 1, "line_codecs": ["ulaw"], "recorder": 1}),
    ],
)
def test_a_take_knows_its_line(synthetic, tmp_path, line, settings):
    augment = Augmenter(Augmentation(**settings), [], ClipCache(tmp_path))
    assert LINES[line_of(augment(synthetic, np.random.default_rng(0)))] == line
