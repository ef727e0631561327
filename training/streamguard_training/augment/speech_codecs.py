"""AMR and G.729, through their own libraries: PyAV's wheel encodes neither.

Each takes `lost`, a flag for every 20 ms, and lets its decoder conceal those packets.
"""

from ctypes import CDLL, byref, c_uint8, c_void_p, create_string_buffer

import numpy as np
from numpy.random import Generator

from streamguard_training.augment.signals import Samples, from_pcm, pcm_frames
from streamguard_training.runtimes import system_library

AMR_MODES = (0, 1, 2, 2, 3, 4, 4, 5, 6, 7, 7, 7, 7)  # 4.75 to 12.2 kbit/s
AMR_WB_MODES = (0, 1, 2, 2, 2, 4, 8)  # 6.6 to 23.85 kbit/s
NO_DATA = bytes([15 << 3 | 4]) + bytes(63)  # the frame that stands for a lost one


def amr(samples: Samples, lost: np.ndarray, rng: Generator) -> Samples:
    library = system_library("opencore-amrnb", "libopencore-amrnb0")
    encoder = _state(library, "Encoder_Interface_init", int(rng.random() < 0.3))  # with DTX
    decoder = _state(library, "Decoder_Interface_init")
    frames, bits, mode = pcm_frames(samples, 160), create_string_buffer(64), rng.choice(AMR_MODES)
    for frame, gone in zip(frames, lost, strict=False):
        library.Encoder_Interface_Encode(encoder, int(mode), frame.ctypes, bits, 0)
        library.Decoder_Interface_Decode(decoder, NO_DATA if gone else bits, frame.ctypes, 0)
    library.Encoder_Interface_exit(encoder)
    library.Decoder_Interface_exit(decoder)
    return from_pcm(frames)


def amr_wb(samples: Samples, lost: np.ndarray, rng: Generator) -> Samples:
    encoding = system_library("vo-amrwbenc", "libvo-amrwbenc0")
    decoding = system_library("opencore-amrwb", "libopencore-amrwb0")
    encoder, decoder = _state(encoding, "E_IF_init"), _state(decoding, "D_IF_init")
    frames, bits = pcm_frames(samples, 320), create_string_buffer(64)
    mode = int(rng.choice(AMR_WB_MODES))
    for frame, gone in zip(frames, lost, strict=False):
        encoding.E_IF_encode(encoder, mode, frame.ctypes, bits, 0)
        decoding.D_IF_decode(decoder, NO_DATA if gone else bits, frame.ctypes, 0)
    encoding.E_IF_exit(encoder)
    decoding.D_IF_exit(decoder)
    return from_pcm(frames)


def g729(samples: Samples, lost: np.ndarray, rng: Generator) -> Samples:
    library = system_library("bcg729", "libbcg729-0")
    encoder = _state(library, "initBcg729EncoderChannel", 0)
    decoder = _state(library, "initBcg729DecoderChannel")
    frames, bits, size = pcm_frames(samples, 80), create_string_buffer(10), c_uint8()
    for frame, gone in zip(frames, lost.repeat(2).tolist(), strict=False):
        library.bcg729Encoder(encoder, frame.ctypes, bits, byref(size))
        library.bcg729Decoder(decoder, bits, 10, gone, 0, 0, frame.ctypes)
    library.closeBcg729EncoderChannel(encoder)
    library.closeBcg729DecoderChannel(decoder)
    return from_pcm(frames)


def _state(library: CDLL, maker: str, *arguments: int) -> c_void_p:
    function = getattr(library, maker)
    function.restype = c_void_p
    return c_void_p(function(*arguments))
