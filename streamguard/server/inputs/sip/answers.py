"""The SDP in which we agree to listen (RFC 3264)."""

import secrets
from collections.abc import Mapping, Sequence

from streamguard.audio.sip.sdp import MediaLine, parse_sdp
from streamguard.server.inputs.sip.streams import MediaStream

# What we answer when a client leaves the offer to us.
ASSUMED_OFFER = parse_sdp(
    "m=audio 9 RTP/AVP 0 8 9 18 3 101\na=rtpmap:101 telephone-event/8000\na=fmtp:101 0-15"
)
ECHOED = ("label", "mid", "ptime", "rtcp-mux")


class Answers:
    def __init__(self, host: str) -> None:
        self._address = f"IN {'IP6' if ':' in host else 'IP4'} {host}"
        self._id, self._version = secrets.randbits(31), 0
        self._latest: list[str] = []

    def to(self, offer: Sequence[MediaLine], streams: Mapping[int, MediaStream]) -> str:
        """Every line in order, with port 0 for those that are declined."""
        media = []
        for number, line in enumerate(offer):
            media += _answer(line, streams[number] if line.is_audio and not line.fault else None)
        self._version += media != self._latest
        self._latest = media
        origin = f"o=streamguard {self._id} {self._version} {self._address}"
        return "\r\n".join(("v=0", origin, "s=-", f"c={self._address}", "t=0 0", *media, ""))


def _answer(line: MediaLine, stream: MediaStream | None) -> list[str]:
    kinds = [str(kind) for kind in line.formats] if stream else line.offered[:1]
    lines = [f"m={line.kind} {stream.port if stream else 0} {line.transport} {' '.join(kinds)}"]
    for name in ("rtpmap", "fmtp"):
        values = line.attributes.get(name, ())
        lines += [f"a={name}:{value}" for value in values if value.partition(" ")[0] in kinds]
    for name in ECHOED:
        if name in line.attributes:
            lines.append(":".join((f"a={name}", *line.attributes[name][:1])))
    if stream and stream.own_key:
        lines.append(f"a=crypto:{stream.own_key}")
    return [*lines, "a=recvonly" if stream and line.sends else "a=inactive"]
