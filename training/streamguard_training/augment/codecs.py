"""Round trips through the codecs of telephone lines, meetings and recordings."""

import io
from fractions import Fraction

import av
import numpy as np
import soundfile
from numpy.random import Generator

from streamguard_training.augment import speech_codecs
from streamguard_training.augment.signals import Samples

PACKETS_A_SECOND = 50
# FFmpeg's encoder, its decoder, and the bit rates to draw from.
FFMPEG = {
    "aac": ("aac", "aac", (24_000, 32_000, 64_000)),
    "g722": ("g722", "g722", (64_000,)),
    "mp3": ("libmp3lame", "mp3float", (24_000, 32_000, 48_000, 96_000)),
    "low-mp3": ("libmp3lame", "mp3float", (16_000, 24_000, 32_000, 32_000, 40_000)),
    "opus": ("libopus", "libopus", (20_000, 24_000, 32_000, 48_000)),
    "low-opus": ("libopus", "libopus", (8_000, 10_000, 12_000, 16_000)),
}
SNDFILE = {"alaw": "ALAW", "g726": "G721_32", "gsm": "GSM610", "ulaw": "ULAW"}
CONCEALING = {"amr": speech_codecs.amr, "amr-wb": speech_codecs.amr_wb, "g729": speech_codecs.g729}
# These rebuild the waveform from few bits, and so erase much of a voice's fine detail.
COARSE = {"gsm", "low-mp3", "low-opus", *CONCEALING}


def round_trip(samples: Samples, rate: int, codec: str, rng: Generator, loss: float = 0) -> Samples:
    """`samples`, which must lie within [-1, 1], encoded and decoded, with the share `loss` of
    their packets lost on the way."""
    packet = rate // PACKETS_A_SECOND
    lost = rng.random(samples.size // packet + 2) < loss
    lost[1:] |= lost[:-1] & (rng.random(lost.size - 1) < 0.4)  # they go in bursts
    if codec in CONCEALING:
        return CONCEALING[codec](samples, lost, rng)[: samples.size]
    if codec in SNDFILE:
        file = io.BytesIO()
        soundfile.write(file, samples, rate, SNDFILE[codec], format="WAV")
        file.seek(0)
        decoded = soundfile.read(file, dtype="float32")[0][: samples.size]
    else:
        decoded = _through_ffmpeg(samples, rate, codec, rng)[: samples.size]
    echo = rng.choice([0, 0.7])  # a receiver leaves silence, or repeats the last packet
    for start in packet * (np.flatnonzero(lost[1:]) + 1):
        gap = decoded[start : start + packet]
        gap[:] = echo * decoded[start - packet :][: gap.size]
    return np.asarray(decoded)


def _through_ffmpeg(samples: Samples, rate: int, codec: str, rng: Generator) -> Samples:
    encoder_name, decoder_name, bit_rates = FFMPEG[codec]
    encoder, decoder = (
        av.CodecContext.create(encoder_name, "w"),
        av.CodecContext.create(decoder_name, "r"),
    )
    assert isinstance(encoder, av.AudioCodecContext) and isinstance(decoder, av.AudioCodecContext)
    for context in (encoder, decoder):
        context.sample_rate, context.layout, context.thread_count = rate, "mono", 1
    encoder.format = (encoder.codec.audio_formats or [])[0]
    encoder.bit_rate = int(rng.choice(bit_rates))
    opus = {
        "application": str(rng.choice(["voip", "voip", "audio"])),
        "compression_level": str(rng.choice([2, 2, 5, 9])),
    }
    quick = {"aac": {"aac_coder": "fast"}, "libmp3lame": {"compression_level": "7"}}
    encoder.options = {**(opus if encoder_name == "libopus" else quick.get(encoder_name, {}))}
    encoder.open()
    decoder.extradata = encoder.extradata
    packets = encoder.encode(mono_frame(samples, rate)) + encoder.encode(None)
    return joined([frame for packet in packets for frame in decoder.decode(packet)], rate)


def mono_frame(samples: Samples, rate: int) -> av.AudioFrame:
    frame = av.AudioFrame.from_ndarray(np.asarray(samples, np.float32)[None], "flt", "mono")
    frame.sample_rate, frame.time_base, frame.pts = rate, Fraction(1, rate), 0
    return frame


def joined(frames: list[av.AudioFrame], rate: int) -> Samples:
    queue, converter = av.AudioFifo(), av.AudioResampler("flt", "mono", rate, threads=1)
    for frame in frames:
        frame.pts = None
        queue.write(frame)
    parts = converter.resample(queue.read()) + converter.resample(None)
    return np.concatenate([part.to_ndarray()[0] for part in parts], dtype=np.float32)
