"""Genesys Cloud AudioHook Monitor, protocol version 2."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from pydantic import BaseModel, Field

from streamguard.audio.pcm import PcmDecoder
from streamguard.errors import ProtocolError
from streamguard.server.calls import Leg, Listener, Switchboard
from streamguard.server.inputs.dialogue import Dialogue, parse

RATE = 8000
PROBE_ID = "00000000-0000-0000-0000-000000000000"
ENCODINGS = {"PCMU": "mulaw", "L16": "s16le"}
CHANNELS = {"external": 0, "internal": 1}


class Message(BaseModel):
    id: str = Field(max_length=64)
    type: str
    seq: int
    parameters: dict[str, Any] = {}


class Offer(BaseModel):
    type: str
    format: str
    channels: list[str]
    rate: int

    @property
    def usable(self) -> bool:
        known = 0 < len(self.channels) == len(CHANNELS.keys() & self.channels)
        return known and self.type == "audio" and self.format in ENCODINGS and self.rate == RATE


class Open(BaseModel):
    conversation_id: str = Field(validation_alias="conversationId")
    media: list[Offer]


class Discarded(BaseModel):
    discarded: timedelta = Field(ge=timedelta(0))


class Genesys(Dialogue):
    name = "genesys"

    def __init__(self, board: Switchboard, query: Mapping[str, str], send: Listener) -> None:
        super().__init__(board, query, send)
        self._session = ""
        self._received = self._sent = 0
        self._legs: list[Leg] = []
        self._decoder: PcmDecoder | None = None

    def text(self, message: str) -> None:
        parsed = parse(Message, message)
        self._session = parsed.id
        if parsed.seq != self._received + 1 or (parsed.type == "open") != (self._received == 0):
            raise ProtocolError("a message is out of turn; open first, and count seq from 1")
        self._received = parsed.seq
        if parsed.type == "open":
            self._open(parse(Open, parsed.parameters))
        elif parsed.type == "ping":
            self._reply("pong")
        elif parsed.type in ("resumed", "discarded"):
            seconds = parse(Discarded, parsed.parameters).discarded.total_seconds()
            for leg in self._legs:
                leg.gap(round(seconds * RATE))
        elif parsed.type == "close":
            self._reply("closed")
            self.over = True

    def binary(self, data: bytes) -> None:
        if not self._decoder:
            raise ProtocolError("audio came before a call was opened")
        for leg, samples in zip(self._legs, self._decoder.decode(data), strict=True):
            leg.audio(samples)

    def fail(self, error: Exception) -> None:
        self._reply("disconnect", reason="error", info=str(error))

    def _open(self, request: Open) -> None:
        offers = [offer for offer in request.media if offer.usable]
        offer = max(offers, key=lambda o: (len(o.channels), "external" in o.channels), default=None)
        if request.conversation_id != PROBE_ID:
            if not offer:
                raise ProtocolError("no offer is PCMU or L16 at 8000 Hz")
            self.call = self._board.open(request.conversation_id, self.name)
            self._legs = [self.call.leg(CHANNELS[name], RATE) for name in offer.channels]
            self._decoder = PcmDecoder(ENCODINGS[offer.format], len(self._legs))
        self._reply("opened", startPaused=False, media=[offer.model_dump()] if offer else [])

    def _reply(self, kind: str, **parameters: object) -> None:
        self._sent += 1
        header = {"version": "2", "id": self._session, "type": kind, "seq": self._sent}
        self._send(header | {"clientseq": self._received, "parameters": parameters})
