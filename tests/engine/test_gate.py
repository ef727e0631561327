from importlib.metadata import distribution

import numpy as np
import onnxruntime
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import signal

from helpers import run_stream
from streamguard.engine import gate
from streamguard.errors import ModelError
from streamguard.features.blocks import BlockCutter
from streamguard.features.kinds import Waveform
from streamguard_training.augment.chain import Augmentation, Augmenter
from streamguard_training.data.cache import ClipCache

TIME = np.arange(8 * 16_000) / 16_000


def tones(*frequencies):
    return sum(np.sin(2 * np.pi * frequency * TIME) for frequency in frequencies)


def dtmf():
    keys = [(697, 1209), (852, 1477), (941, 1336), (770, 1336)]
    return np.choose((TIME * 4).astype(int) % 4, [tones(*key) for key in keys]) * (
        TIME % 0.25 < 0.15
    )


def melody():
    notes = 220 * 2 ** (np.array([0, 4, 7, 12, 9, 7, 5, 2])[(TIME * 3).astype(int) % 8] / 12)
    phase = 2 * np.pi * np.cumsum(notes * (1 + 0.01 * tones(6))) / 16_000
    plucked = sum(np.sin(n * phase) / n for n in range(1, 12)) * np.exp(-4 * (TIME % (1 / 3)))
    return plucked + 0.2 * tones(110, 165)


def noise(colour):
    return signal.lfilter([1], [1, -colour], np.random.default_rng(0).standard_normal(TIME.size))


SOUNDS = {
    "silence": lambda: 0 * TIME,
    "offset": lambda: 0 * TIME + 1,
    "hum": lambda: tones(50, 100, 150),
    "white noise": lambda: noise(0),
    "brown noise": lambda: noise(0.99),
    "dtmf": dtmf,
    "ringback": lambda: tones(440, 480) * (TIME % 6 < 2),
    "british ringback": lambda: tones(400, 450) * ((TIME % 3 < 1) & (TIME % 3 % 0.6 < 0.4)),
    "music": melody,
}


@pytest.mark.parametrize("name", SOUNDS)
@pytest.mark.parametrize("level", [0.2, 0.002])
def test_sounds_without_a_voice_are_not_judged(detector, name, level):
    verdicts, summary = run_stream(detector, [level * SOUNDS[name]()])
    assert len(verdicts) == 16
    judged = {(r.label, r.spoof_score, r.spoof_probability) for r in [*verdicts, summary]}
    assert judged == {("no_speech", None, None)}


@pytest.mark.parametrize("name", ["silence", "dtmf", "ringback", "music"])
def test_a_verdict_lapses_soon_after_the_speech(detector, genuine, name):
    verdicts, summary = run_stream(detector, [genuine, 0.2 * SOUNDS[name]()])
    assert {v.label for v in verdicts if v.end_s >= 7.5} == {"no_speech"}
    assert summary.label == "genuine"


@pytest.mark.parametrize("case", ["one word", "quiet", "loudspeaker"])
def test_the_gate_hears_hard_speech_on_a_telephone(detector, synthetic, genuine, tmp_path, case):
    line, heard = Augmenter(Augmentation(telephone=1), [], ClipCache(tmp_path)), 0
    for seed in range(12):
        rng, voice = np.random.default_rng(seed), (genuine, synthetic)[seed % 2]
        if case == "one word":
            word = voice[np.abs(voice).argmax() - 2400 :][:6400] * signal.get_window(
                ("tukey", 0.3), 6400
            )
            voice = np.pad(word, (rng.integers(8000, 16_000), 12_000))
        elif case == "loudspeaker":
            voice = line.acoustics.play_back(voice, 2, rng)
        samples = line(voice, rng).samples * (100 if case == "quiet" else 16_000)
        heard += run_stream(detector, [samples.astype(np.int16)])[1].speech_s > 0
    assert heard >= 9


def test_the_gate_agrees_with_sileros_own_model(genuine):
    path = distribution("silero-vad").locate_file("silero_vad/data/silero_vad.onnx")
    network, memory = onnxruntime.InferenceSession(path), np.zeros((2, 1, 128), np.float32)
    blocks = BlockCutter([Waveform()]).push(genuine)
    state, theirs = gate.GateState(), []
    for block in blocks:
        for chunk in sliding_window_view(state.levelled(block), 576)[::500]:
            given = {"input": chunk[None], "state": memory, "sr": np.array(16_000)}
            probability, memory = network.run(None, given)
            theirs.append(probability.item())
    ours = gate.SpeechGate().probabilities([(gate.GateState(), blocks)]).flatten()
    assert min(theirs) < 0.1 and max(theirs) > 0.9
    np.testing.assert_allclose(ours, theirs, atol=1e-3)


@pytest.mark.parametrize("content", [None, b"another release's weights"])
def test_other_weights_are_refused(tmp_path, monkeypatch, content):
    (tmp_path / "silero_vad-9.0.dist-info").mkdir()
    (tmp_path / "silero_vad-9.0.dist-info/METADATA").write_text("Name: silero-vad\nVersion: 9.0\n")
    if content:
        (tmp_path / gate.WEIGHTS).parent.mkdir(parents=True)
        (tmp_path / gate.WEIGHTS).write_bytes(content)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ModelError, match=r"silero-vad 9\.0 lacks the weights"):
        gate.SpeechGate()
