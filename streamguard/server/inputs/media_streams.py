"""Twilio Media Streams, and Telnyx's variant of it."""

from collections.abc import Mapping
from typing import Literal

from pydantic import AliasChoices, Base64Bytes, BaseModel, Field

from streamguard.audio.pcm import decode
from streamguard.errors import ProtocolError
from streamguard.server.calls import Listener, Switchboard
from streamguard.server.inputs.dialogue import Dialogue, parse
from streamguard.server.jitter import JitterBuffer, Packet

# Telnyx's L16 is left out: its byte order is not documented, and a wrong guess is silent.
ENCODINGS = {"audio/x-mulaw": "mulaw", "PCMU": "mulaw", "PCMA": "alaw"}
RATE = 8000


class MediaFormat(BaseModel):
    encoding: str = Field(max_length=40)


class Start(BaseModel):
    call_id: str = Field(validation_alias=AliasChoices("callSid", "call_control_id"))
    format: MediaFormat = Field(validation_alias=AliasChoices("mediaFormat", "media_format"))
    parameters: dict[str, object] = Field(default={}, validation_alias="customParameters")


class Media(BaseModel):
    track: Literal["inbound", "outbound", "inbound_track", "outbound_track"] = "inbound"
    chunk: int
    timestamp: float = Field(ge=0, lt=1e15)  # milliseconds
    payload: Base64Bytes


class Message(BaseModel):
    event: str
    start: Start | None = None
    media: Media | None = None


class Twilio(Dialogue):
    name = "twilio"

    def __init__(self, board: Switchboard, query: Mapping[str, str], send: Listener) -> None:
        super().__init__(board, query, send)
        self._encoding = ""
        self._tracks: dict[int, JitterBuffer] = {}

    def text(self, message: str) -> None:
        parsed = parse(Message, message)
        if parsed.event == "start" and parsed.start and not self.call:
            self._start(parsed.start)
        elif parsed.event == "media" and parsed.media and self.call:
            media, channel = parsed.media, int(parsed.media.track.startswith("outbound"))
            if channel not in self._tracks:
                self._tracks[channel] = JitterBuffer(self.call.leg(channel, RATE))
            samples = decode(media.payload, self._encoding)
            self._tracks[channel].add(Packet(media.chunk, media.timestamp / 1000, lambda: samples))
        elif parsed.event in ("start", "media"):
            raise ProtocolError(
                f"a {parsed.event} event is empty or out of turn; start once, then send media"
            )
        self.over = parsed.event == "stop"

    def flush(self) -> None:
        for track in self._tracks.values():
            track.flush()

    def _start(self, start: Start) -> None:
        if start.format.encoding not in ENCODINGS:
            raise ProtocolError(f"cannot decode {start.format.encoding!r}; stream PCMU or PCMA")
        self._encoding = ENCODINGS[start.format.encoding]
        own_id = start.parameters.get("call_id") or self._query.get("call_id")
        self.call = self._board.open(str(own_id or start.call_id), self.name)


class Telnyx(Twilio):
    name = "telnyx"
