"""Twilio Media Streams, and Telnyx's variant of it."""

import time
from collections.abc import Mapping
from typing import Literal

from pydantic import AliasChoices, Base64Bytes, BaseModel, Field

from streamguard.audio.codecs.table import Codec, by_subtype
from streamguard.audio.rtp.packets import Packet
from streamguard.audio.rtp.receiver import Receiver
from streamguard.errors import ProtocolError
from streamguard.server.calls import Listener, Switchboard
from streamguard.server.inputs.dialogues.dialogue import Dialogue, parse
from streamguard.server.inputs.track import Track

CLOCK = 1000  # timestamps are in milliseconds


class MediaFormat(BaseModel):
    encoding: str = Field(max_length=40)


class Start(BaseModel):
    call_id: str = Field(validation_alias=AliasChoices("callSid", "call_control_id"))
    format: MediaFormat = Field(validation_alias=AliasChoices("mediaFormat", "media_format"))
    parameters: dict[str, object] | None = Field(
        default=None, validation_alias=AliasChoices("customParameters", "custom_parameters")
    )
    ani: object = Field(default=None, validation_alias="from")
    dnis: object = Field(default=None, validation_alias="to")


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
        self._tracks: list[Receiver] = []

    def text(self, message: str) -> None:
        parsed = parse(Message, message)
        if parsed.event == "start" and parsed.start and not self.call:
            self._start(parsed.start)
        elif parsed.event == "media" and parsed.media and self.call:
            media = parsed.media
            counters = media.chunk % 2**16, round(media.timestamp) % 2**32
            packet = Packet(*counters, 0, 0, media.payload, time.monotonic())
            self._tracks[media.track.startswith("outbound")].receive(packet)
        elif parsed.event in ("start", "media"):
            raise ProtocolError(
                f"a {parsed.event} event is empty or out of turn; start once, then send media"
            )
        self.over = parsed.event == "stop"

    def flush(self) -> None:
        for track in self._tracks:
            track.flush()

    def _start(self, start: Start) -> None:
        own = start.parameters or {}
        self._call_id = str(own.get("call_id") or self._call_id or start.call_id)
        self._tag({"ani": start.ani, "dnis": start.dnis} | self._tags | own)
        formats, call = {0: _codec(start.format.encoding)}, self._open()
        self._tracks = [Receiver(Track(call, n), formats, clock=CLOCK) for n in (0, 1)]


class Telnyx(Twilio):
    name = "telnyx"


def _codec(encoding: str) -> Codec:
    codec = by_subtype(encoding)
    # Accounts of the byte order of Telnyx's L16 disagree, and a wrong guess would be silent.
    if not codec or codec.subtype == "L16":
        raise ProtocolError(f"cannot decode {encoding!r}; stream PCMU, PCMA, G722 or OPUS")
    return codec
