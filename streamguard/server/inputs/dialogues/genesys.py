"""Genesys Cloud AudioHook Monitor, protocol version 2."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from pydantic import BaseModel, Field

from streamguard.audio.codecs.table import by_subtype
from streamguard.audio.pcm import PcmDecoder
from streamguard.errors import ProtocolError
from streamguard.server.calls import Leg, Listener, Switchboard
from streamguard.server.inputs.dialogues.dialogue import Dialogue, parse

RATE = 8000
PROBE_ID = "00000000-0000-0000-0000-000000000000"
CHANNELS = {"external": 0, "internal": 1}
PAUSED = "Genesys paused the audio, or left some out"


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
    def encoding(self) -> str | None:
        """None if the offer cannot be used."""
        known = 0 < len(self.channels) == len(CHANNELS.keys() & self.channels)
        codec = by_subtype(self.format) if self.type == "audio" and self.rate == RATE else None
        return codec.coding if known and codec and codec.is_pcm else None


class Open(BaseModel):
    conversation_id: str = Field(validation_alias="conversationId")
    media: list[Offer]
    participant: dict[str, Any] = {}
    variables: dict[str, Any] = Field(default={}, validation_alias="inputVariables")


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
            self._start(parse(Open, parsed.parameters))
        elif parsed.type == "ping":
            self._reply("pong")
        elif parsed.type in ("resumed", "discarded"):
            seconds = parse(Discarded, parsed.parameters).discarded.total_seconds()
            for leg in self._legs:
                leg.gap(round(seconds * RATE), cause=PAUSED)
        elif parsed.type == "close":
            self._reply("closed")
            self.over = True

    def binary(self, data: bytes) -> None:
        if not self._received:
            raise ProtocolError("audio came before a call was opened")
        if self._decoder:  # a probe has none, and may send audio all the same
            for leg, samples in zip(self._legs, self._decoder.decode(data), strict=True):
                leg.audio(samples)

    def leave(self) -> bool:
        if self._received:
            self._reply("disconnect", reason="error", info="the server is stopping")
        return bool(self._received)

    def fail(self, error: Exception) -> None:
        self._reply("disconnect", reason="error", info=str(error))

    def _start(self, request: Open) -> None:
        offers = [offer for offer in request.media if offer.encoding]
        offer = max(offers, key=lambda o: (len(o.channels), "external" in o.channels), default=None)
        if request.conversation_id != PROBE_ID:
            self._call_id, who = request.conversation_id, request.participant
            self._tag({"ani": who.get("ani"), "dnis": who.get("dnis")})
            self._tag({"caller": who.get("aniName")} | request.variables)
            if not (offer and offer.encoding):
                raise ProtocolError("no offer is PCMU or L16 at 8000 Hz")
            call = self._open()
            self._legs = [call.leg(CHANNELS[name], RATE) for name in offer.channels]
            self._decoder = PcmDecoder(offer.encoding, len(self._legs))
        self._reply("opened", startPaused=False, media=[offer.model_dump()] if offer else [])

    def _reply(self, kind: str, **parameters: object) -> None:
        self._sent += 1
        header = {"version": "2", "id": self._session, "type": kind, "seq": self._sent}
        self._send(header | {"clientseq": self._received, "parameters": parameters})
