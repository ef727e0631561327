"""What a phone system sends: encoded speech, RTP packets, SDP and SIP messages.

The encoders are other people's, and none is the inverse that we decode with.
"""

import base64
import ctypes
import io
import os
import struct
from ctypes.util import find_library
from functools import cache

import av
import numpy as np
import pylibsrtp
import pytest
import soundfile

from helpers import GENUINE, read

KEY = bytes(range(30))
BOUNDARY = "multipart/mixed;boundary=part"


def speech(rate=8000, path=GENUINE):
    """Whole 20 ms frames of 16-bit samples."""
    samples = (read(path, rate).clip(-1, 1) * 32767).astype(np.int16)
    return samples[: samples.size - samples.size % (rate // 50)].reshape(-1, rate // 50)


def _library(name, *pointer_functions):
    if not (path := find_library(name)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"lib{name} is not installed")
    library = ctypes.CDLL(path)
    for function in pointer_functions:
        getattr(library, function).restype = ctypes.c_void_p
    return library


def _by_libsndfile(subtype, size, path):
    soundfile.write(file := io.BytesIO(), speech(8000, path).ravel(), 8000, subtype, format="RAW")
    data = file.getvalue()
    return [data[start : start + size] for start in range(0, len(data), size)]


def _by_ffmpeg(name, rate, path):
    encoder = av.CodecContext.create(name, "w")
    encoder.sample_rate, encoder.layout, encoder.format = rate, "mono", "s16"
    packets = []
    for samples in speech(rate, path):
        frame = av.AudioFrame.from_ndarray(samples[None], "s16", "mono")
        frame.sample_rate = rate
        packets += map(bytes, encoder.encode(frame))
    return packets


def g729(frames, suppress_silence=False):
    """A payload for each 10 ms: speech, a silence descriptor, or nothing."""
    library = _library("bcg729", "initBcg729EncoderChannel")
    state = ctypes.c_void_p(library.initBcg729EncoderChannel(suppress_silence))
    out, size, payloads = ctypes.create_string_buffer(10), ctypes.c_uint8(), []
    for frame in frames.reshape(-1, 80):
        library.bcg729Encoder(state, frame.ctypes, out, ctypes.byref(size))
        payloads.append(out.raw[: size.value])
    return payloads


def amr(frames, aligned, suppress_silence=False):
    """A payload for each 20 ms, at 12.2 kbit/s or, for 16 kHz frames, 12.65."""
    if frames.shape[1] == 320:
        library, mode, bits = _library("vo-amrwbenc", "E_IF_init"), 2, {2: 253, 9: 40, 15: 0}
        state, encode, last = library.E_IF_init(), library.E_IF_encode, suppress_silence
    else:
        library = _library("opencore-amrnb", "Encoder_Interface_init")
        mode, bits, last = 7, {7: 244, 8: 39, 15: 0}, 0
        state = library.Encoder_Interface_init(suppress_silence)
        encode = library.Encoder_Interface_Encode
    out, payloads = ctypes.create_string_buffer(64), []
    for frame in frames.copy():
        size = encode(ctypes.c_void_p(state), mode, frame.ctypes, out, last)
        stored = out.raw[:size]
        digits = "".join(f"{byte:08b}" for byte in stored)
        packed = "1111" + digits[:6] + digits[8 : 8 + bits[stored[0] >> 3]]
        tight = np.packbits(list(map(int, packed))).tobytes()
        payloads.append(b"\xf0" + stored if aligned else tight)
    return payloads


@cache
def encoded(name, path=GENUINE):
    """A recording as 20 ms payloads of one of our table's codecs."""
    match name:
        case "ulaw" | "alaw":
            return _by_libsndfile(name.upper(), 160, path)
        case "gsm":
            return _by_libsndfile("GSM610", 33, path)
        case "g722":
            return _by_ffmpeg("g722", 16_000, path)
        case "opus":
            return _by_ffmpeg("libopus", 48_000, path)
        case "g729":
            halves = g729(speech(8000, path))
            return [a + b for a, b in zip(halves[::2], halves[1::2], strict=True)]
        case _ if name.startswith("amr"):
            return amr(speech(16_000 if "wb" in name else 8000, path), "aligned" in name)
    raise KeyError(name)


def likeness(decoded, original, rate):
    """The correlation of their spectrograms in the telephone band, since codecs change phases."""
    a, b = (
        np.abs(np.fft.rfft(x.ravel().reshape(-1, rate // 50) * np.hanning(rate // 50)))[:, 6:68]
        for x in (decoded, original)
    )
    return np.corrcoef(a.ravel() ** 0.5, b.ravel() ** 0.5)[0, 1]


def rtp(sequence, timestamp, kind, payload, ssrc=7):
    return struct.pack(">BBHII", 0x80, kind, sequence % 2**16, timestamp % 2**32, ssrc) + payload


def rtp_stream(payloads, kind=0, first=0, step=160, ssrc=7):
    return [rtp(n, step * n, kind, payload, ssrc) for n, payload in enumerate(payloads, first)]


def rtcp(ssrc=7, goodbye=False):
    report = struct.pack(">BBHI", 0x80, 201, 1, ssrc)
    return report + (struct.pack(">BBHI", 0x81, 203, 1, ssrc) if goodbye else b"")


def protected(packets, key=KEY, **policy):
    outbound = pylibsrtp.Policy(key, pylibsrtp.Policy.SSRC_ANY_OUTBOUND, **policy)
    return list(map(pylibsrtp.Session(outbound).protect, packets))


def crypto(key=KEY, tag=1, suite="AES_CM_128_HMAC_SHA1_80"):
    return f"a=crypto:{tag} {suite} inline:{base64.b64encode(key).decode()}"


def media(label=None, kinds="0", direction="sendonly", *more, port=6000, transport="RTP/AVP"):
    labels = [f"a=label:{label}"] if label else []
    return [f"m=audio {port} {transport} {kinds}", *more, *labels, f"a={direction}"]


def sdp(*lines, host="127.0.0.1"):
    head = ["v=0", f"o=- 1 1 IN IP4 {host}", "s=-", f"c=IN IP4 {host}", "t=0 0"]
    return "\r\n".join([*head, *(part for line in lines for part in line), ""])


def metadata(*people):
    """Each is (address, name, the label of the stream that they send)."""
    parts = ['<datamode>complete</datamode><session session_id="c2Vzc2lvbg=="/>']
    for n, (aor, name, label) in enumerate(people):
        parts += [
            f'<participant participant_id="p{n}"><nameID aor="{aor}"><name>{name}</name></nameID>',
            f'</participant><stream stream_id="s{n}"><label>{label}</label></stream>',
            f'<participantstreamassoc participant_id="p{n}"><send>s{n}</send>',
            "</participantstreamassoc>",
        ]
    body = "\r\n".join(parts)
    return f'<recording xmlns="urn:ietf:params:xml:ns:recording:1">{body}</recording>'


PEOPLE = (("sip:+15550100@carrier.example", "Caller", 1), ("sip:2001@bank.example", "Desk 1", 2))
TWO_LEGS = sdp(media(1), media(2, port=6002))


def multipart(offer=TWO_LEGS, xml=None):
    parts = {"application/sdp": offer, "application/rs-metadata+xml": xml or metadata(*PEOPLE)}
    texts = (f"--part\r\nContent-Type: {kind}\r\n\r\n{text}\r\n" for kind, text in parts.items())
    return "".join(texts) + "--part--\r\n"


def sip(start, sequence, method, body="", call_id="call-1", tags=("a", None), **headers):
    """A message. Headers are named as keywords, and one that is None is left out."""
    kinds = {"-": BOUNDARY, "<": "application/rs-metadata+xml", "v": "application/sdp"}
    fields = {
        "Via": f"SIP/2.0/UDP 127.0.0.1:5060;branch=z9hG4bK{method}{sequence};rport",
        "From": f'"Front desk" <sip:100@127.0.0.1>;tag={tags[0]}',
        "To": "<sip:guard@127.0.0.1>" + (f";tag={tags[1]}" if tags[1] else ""),
        "Call-ID": call_id,
        "CSeq": f"{sequence} {method}",
        "Contact": "<sip:100@127.0.0.1>",
        "Content-Type": kinds.get(body[:1]),
        "Content-Length": len(body.encode()),
    } | {name.replace("_", "-"): value for name, value in headers.items()}
    lines = (f"{name}: {value}" for name, value in fields.items() if value is not None)
    return "\r\n".join((start, *lines, "", body)).encode()


def request(method, sequence, *more, **options):
    return sip(f"{method} sip:guard@127.0.0.1 SIP/2.0", sequence, method, *more, **options)
