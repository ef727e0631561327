"""The media lines of a session description (RFC 4566), as far as a listener needs them."""

from dataclasses import dataclass

import aiosipua

from streamguard.audio.codecs.table import Codec, by_subtype
from streamguard.audio.rtp.formats import NEGOTIATED, Formats
from streamguard.audio.rtp.srtp import Crypto
from streamguard.errors import ProtocolError

MOST_LINES = 16
PLAIN, KEYED_IN_SDP = ("RTP/AVP", "RTP/AVPF"), ("RTP/SAVP", "RTP/SAVPF")
DIRECTIONS = ("sendrecv", "sendonly", "recvonly", "inactive")
NOT_VOICE = ("TELEPHONE-EVENT", "CN")
ODD_AMR = ("crc=1", "robust-sorting=1", "interleaving=")
NO_KEY = "the audio is encrypted, and no a=crypto line has a usable key"


@dataclass(frozen=True, slots=True)
class MediaLine:
    kind: str
    host: str
    port: int
    transport: str
    offered: tuple[str, ...]
    """Its payload types, understood or not."""
    formats: Formats
    """Those that are understood, in order of preference."""
    attributes: dict[str, list[str]]
    sends: bool
    listens: bool
    keys: tuple[Crypto, ...]
    """Those that can be used, in order of preference."""

    @property
    def label(self) -> str | None:
        return next(iter(self.attributes.get("label", ())), None)

    @property
    def is_audio(self) -> bool:
        return self.kind == "audio" and self.port != 0

    @property
    def is_secure(self) -> bool:
        return self.transport not in PLAIN

    @property
    def fault(self) -> str | None:
        """Why its audio could not be heard."""
        if self.is_secure and not (self.transport in KEYED_IN_SDP and self.keys):
            return NO_KEY
        return None if any(self.formats.values()) else "none of the offered codecs can be decoded"


def parse_sdp(text: str) -> list[MediaLine]:
    try:
        session = aiosipua.parse_sdp(text)
    except ValueError:
        raise ProtocolError("the SDP has a malformed number") from None
    if not session.media or not all(line.formats for line in session.media):
        raise ProtocolError("the SDP has no m= line, or an incomplete one")
    if len(session.media) > MOST_LINES:
        raise ProtocolError(f"the SDP has {len(session.media)} m= lines; the most is {MOST_LINES}")
    return [_line(media, session) for media in session.media]


def _line(media: aiosipua.MediaDescription, session: aiosipua.SdpMessage) -> MediaLine:
    connection = media.connection or session.connection
    stated = (name for name in (*media.attributes, *session.attributes) if name in DIRECTIONS)
    direction = next(stated, "sendrecv")
    formats: dict[int, Codec | None] = {}
    for entry in media.codecs:
        if entry.encoding_name.upper() in NOT_VOICE:
            formats[entry.payload_type] = None
        elif not entry.encoding_name and entry.payload_type in NEGOTIATED:
            formats[entry.payload_type] = NEGOTIATED[entry.payload_type]
        elif codec := _codec(entry):
            formats[entry.payload_type] = codec
    return MediaLine(
        media.media,
        connection.address if connection else "",
        media.port,
        media.proto.upper(),
        tuple(media.formats),
        # Two channels in one line would be two voices in one leg.
        {kind: c for kind, c in formats.items() if 0 <= kind < 128 and not (c and c.channels > 1)},
        media.attributes,
        "send" in direction,
        "recv" in direction,
        tuple(filter(None, map(Crypto.parse, media.attributes.get("crypto", ())))),
    )


def _codec(entry: aiosipua.Codec) -> Codec | None:
    options = (entry.fmtp or "").lower().replace(" ", "")
    codec = by_subtype(entry.encoding_name, entry.clock_rate, "octet-align=1" in options)
    if not codec or any(option in options for option in ODD_AMR):
        return None
    # Opus is always announced as stereo.
    return codec.in_rtp() if entry.channels in (None, 1) or codec.subtype == "OPUS" else None
