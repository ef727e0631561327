"""Every coding of headerless audio, under each protocol's name for it.

The command line reads this table for its help, so it imports nothing heavy.
"""

from dataclasses import dataclass, replace
from enum import StrEnum


class Encoding(StrEnum):
    """Codings of single samples, at any rate. The values are FFmpeg's names too."""

    S16LE = "s16le"
    S16BE = "s16be"
    F32LE = "f32le"
    MULAW = "mulaw"
    ALAW = "alaw"


@dataclass(frozen=True, slots=True)
class Codec:
    coding: str
    """An Encoding, or the name of FFmpeg's decoder."""
    rate: int
    subtype: str = ""
    """Its name in SDP, which Telnyx and Genesys use too."""
    channels: int = 1
    octet_aligned: bool = False
    """Which of AMR's two framings."""

    @property
    def is_pcm(self) -> bool:
        return self.coding in tuple(Encoding)

    @property
    def clock(self) -> int:
        """Of its RTP timestamps. G.722's is half its rate, by an old mistake."""
        return 8000 if self.coding == "g722" else self.rate

    def in_rtp(self) -> Codec:
        """Linear audio is big-endian there."""
        return replace(self, coding=Encoding.S16BE) if self.coding == Encoding.S16LE else self


_WIDE_RATES = (12_000, 16_000, 24_000, 32_000, 44_100, 48_000, 96_000, 192_000)

# By Asterisk's names, which our settings use too.
CODECS = {
    "ulaw": Codec(Encoding.MULAW, 8000, "PCMU"),
    "alaw": Codec(Encoding.ALAW, 8000, "PCMA"),
    "g722": Codec("g722", 16_000, "G722"),
    "g729": Codec("g729", 8000, "G729"),
    "gsm": Codec("gsm", 8000, "GSM"),
    "opus": Codec("libopus", 48_000, "OPUS"),
    "amr": Codec("amrnb", 8000, "AMR"),
    "amr-aligned": Codec("amrnb", 8000, "AMR", octet_aligned=True),
    "amrwb": Codec("amrwb", 16_000, "AMR-WB"),
    "amrwb-aligned": Codec("amrwb", 16_000, "AMR-WB", octet_aligned=True),
    "slin": Codec(Encoding.S16LE, 8000, "L16"),
    **{f"slin{rate // 1000}": Codec(Encoding.S16LE, rate, "L16") for rate in _WIDE_RATES},
}

# RTP's fixed numbers (RFC 3551), and those that Asterisk uses when nothing is negotiated.
STANDARD_TYPES = {
    0: CODECS["ulaw"],
    3: CODECS["gsm"],
    8: CODECS["alaw"],
    9: CODECS["g722"],
    10: replace(CODECS["slin44"].in_rtp(), channels=2),
    11: CODECS["slin44"].in_rtp(),
    18: CODECS["g729"],
}
ASTERISK_TYPES = {
    107: CODECS["opus"],
    118: CODECS["slin16"].in_rtp(),
    122: CODECS["slin12"].in_rtp(),
    123: CODECS["slin24"].in_rtp(),
    124: CODECS["slin32"].in_rtp(),
    125: CODECS["slin44"].in_rtp(),
    126: CODECS["slin48"].in_rtp(),
}
# AudioSocket's kinds of frame that state their format.
AUDIOSOCKET_KINDS = {
    kind: CODECS[f"slin{rate // 1000}"] for kind, rate in enumerate(_WIDE_RATES, 0x11)
}

_OTHER_SUBTYPES = {"AUDIO/X-MULAW": "PCMU", "G729A": "G729", "G729B": "G729"}


def by_subtype(subtype: str, rate: int | None = None, octet_aligned: bool = False) -> Codec | None:
    """The codec that SDP or a platform names. Only linear audio and G.711 go by `rate`."""
    subtype = _OTHER_SUBTYPES.get(subtype.upper(), subtype.upper())
    codec = next((codec for codec in CODECS.values() if codec.subtype == subtype), None)
    if codec and codec.is_pcm and rate:
        return replace(codec, rate=rate) if rate in (8000, *_WIDE_RATES) else None
    if codec and subtype.startswith("AMR"):
        return replace(codec, octet_aligned=octet_aligned)
    return codec
