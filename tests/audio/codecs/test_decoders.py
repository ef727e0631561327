import subprocess
import sys

import numpy as np
import pytest

from streamguard import AudioError
from streamguard.audio.codecs.decoders import open_decoder
from streamguard.audio.codecs.table import CODECS, by_subtype
from telephony import amr, encoded, g729, likeness, speech


def decoded(name, payloads):
    decoder = open_decoder(CODECS[name])
    counts = [decoder.add(payload) for payload in payloads]
    (samples,) = decoder.take()
    assert sum(counts) == samples.size
    return samples


@pytest.mark.parametrize("name", [name for name in CODECS if not name.startswith("slin")])
def test_each_codec_gives_back_the_speech(name):
    original, samples = speech(CODECS[name].rate), decoded(name, encoded(name))
    assert samples.size == original.size
    assert likeness(samples, original[::-1], CODECS[name].rate) < 0.5
    assert likeness(samples, original, CODECS[name].rate) > 0.85


def with_pause(rate):
    frames = speech(rate)
    return np.concatenate([frames[:100], np.zeros_like(frames[:100]), frames[100:]])


def test_g729_silence_descriptors_keep_the_clock():
    payloads = g729(with_pause(8000), suppress_silence=True)
    sent = [payload for payload in payloads if payload]
    assert {len(payload) for payload in sent} == {2, 10}
    assert decoded("g729", sent).size == 80 * len(sent)
    assert decoded("g729", [next(p for p in sent if len(p) == 10) + bytes(2)]).size == 160


@pytest.mark.parametrize("name", ["amr", "amr-aligned", "amrwb", "amrwb-aligned"])
def test_amr_silence_keeps_the_clock(name):
    original = with_pause(CODECS[name].rate)
    payloads = amr(original, "aligned" in name, suppress_silence=True)
    assert len({len(payload) for payload in payloads}) == 3
    samples = decoded(name, payloads)
    assert samples.size == original.size and likeness(samples, original, CODECS[name].rate) > 0.85


def test_several_amr_frames_in_a_packet():
    singles = encoded("amr-aligned")[:100]
    pairs = [
        bytes([0xF0, a[1] | 0x80, b[1]]) + a[2:] + b[2:]
        for a, b in zip(singles[::2], singles[1::2], strict=True)
    ]
    assert np.array_equal(decoded("amr-aligned", pairs), decoded("amr-aligned", singles))


@pytest.mark.parametrize(
    "name, sent", [("amr", "amr-aligned"), ("amrwb", "amr"), ("gsm", "ulaw"), ("g729", "gsm")]
)
def test_another_codecs_packets_are_refused(name, sent):
    with pytest.raises(AudioError, match=f"could not be decoded as {CODECS[name].subtype}"):
        decoded(name, encoded(sent)[100:101])


def test_platforms_names_lead_to_the_table():
    assert by_subtype("audio/x-mulaw") == by_subtype("pcmu", 8000) == CODECS["ulaw"]
    assert by_subtype("G722", 8000) == CODECS["g722"]
    assert by_subtype("L16", 16_000) == CODECS["slin16"]
    assert by_subtype("AMR-WB", 16_000, octet_aligned=True) == CODECS["amrwb-aligned"]
    assert by_subtype("L16", 7) is by_subtype("iLBC") is None


def test_the_table_is_light_enough_for_the_commands_help():
    code = "import sys, streamguard.audio.codecs.table; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
