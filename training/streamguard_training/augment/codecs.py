"""Round trips through the codecs of telephone lines, meetings and recordings."""

import io
from fractions import Fraction

import av
import numpy as np
import soundfile
from numpy.typing import NDArray

Samples = NDArray[np.float32]

# FFmpeg's encoder, its decoder, and the bit rates to draw from.
FFMPEG = {
    "aac": ("aac", "aac", (24_000, 32_000, 64_000)),
    "g722": ("g722", "g722", (64_000,)),
    "mp3": ("libmp3lame", "mp3float", (24_000, 32_000, 48_000, 96_000)),
    "opus": ("libopus", "libopus", (12_000, 16_000, 24_000, 32_000)),
}
SNDFILE = {"alaw": "ALAW", "g726": "G721_32", "gsm": "GSM610", "ulaw": "ULAW"}


def round_trip(samples: Samples, rate: int, codec: str, rng: np.random.Generator) -> Samples:
    """`samples`, which must lie within [-1, 1], encoded and decoded. The length may change."""
    if codec in SNDFILE:
        file = io.BytesIO()
        soundfile.write(file, samples, rate, SNDFILE[codec], format="WAV")
        file.seek(0)
        return np.asarray(soundfile.read(file, dtype="float32")[0][: samples.size])
    encoder_name, decoder_name, bit_rates = FFMPEG[codec]
    encoder, decoder = (
        av.CodecContext.create(encoder_name, "w"),
        av.CodecContext.create(decoder_name, "r"),
    )
    assert isinstance(encoder, av.AudioCodecContext) and isinstance(decoder, av.AudioCodecContext)
    for context in (encoder, decoder):
        context.sample_rate, context.layout = rate, "mono"
    encoder.format = (encoder.codec.audio_formats or [])[0]
    encoder.bit_rate = int(rng.choice(bit_rates))
    encoder.options = {"aac_coder": "fast", "compression_level": "7" if codec == "mp3" else "2"}
    encoder.open()
    decoder.extradata = encoder.extradata
    frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
    frame.sample_rate, frame.time_base, frame.pts = rate, Fraction(1, rate), 0
    converter = av.AudioResampler("flt", "mono", rate, threads=1)
    packets = encoder.encode(frame) + encoder.encode(None)
    decoded = [part for p in packets for f in decoder.decode(p) for part in converter.resample(f)]
    return np.concatenate([part.to_ndarray()[0] for part in decoded], dtype=np.float32)
