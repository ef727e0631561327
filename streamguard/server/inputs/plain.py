"""Binary PCM on a WebSocket: our own clients, FreeSWITCH, Vonage and Asterisk's chan_websocket."""

import json
import re
import uuid
from collections.abc import Mapping

from pydantic import AliasChoices, BaseModel, ConfigDict, Field

from streamguard.audio.pcm import PcmDecoder
from streamguard.audio.samples import check_rate
from streamguard.errors import ProtocolError
from streamguard.output.events import error_event
from streamguard.server.calls import Leg, Listener, Switchboard
from streamguard.server.inputs.dialogue import ASTERISK_FORMATS, Dialogue, parse


class Setup(BaseModel):
    """From the query string and any text messages before the audio."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    call_id: str = Field(
        default_factory=lambda: str(uuid.uuid4()),
        validation_alias=AliasChoices("call_id", "channel_id"),
    )
    rate: int | None = Field(default=None, validation_alias=AliasChoices("rate", "sample_rate"))
    channels: int = Field(default=1, ge=1, le=2)
    encoding: str = Field(default="s16le", max_length=40)


class Plain(Dialogue):
    name = "websocket"

    def __init__(self, board: Switchboard, query: Mapping[str, str], send: Listener) -> None:
        super().__init__(board, query, send)
        self._setup: dict[str, object] = dict(query)
        self._answers = True
        self._legs: list[Leg] = []

    def text(self, message: str) -> None:
        fields = _fields(message)
        self.over = fields.get("type") == "end"
        if self.call or self.over:
            return
        if fields.get("event") == "MEDIA_START":
            self._answers = False  # Asterisk would read verdicts as commands
            if (name := str(fields.get("format"))[:40]) not in ASTERISK_FORMATS:
                raise ProtocolError(f"cannot decode {name!r}; use ulaw, alaw or slin16")
            fields["encoding"], fields["rate"] = ASTERISK_FORMATS[name]
        elif rate := re.search(r"rate=(\d+)", str(fields.get("content-type"))):
            fields["rate"] = rate[1]
        # Only known keys, so that endless metadata takes no memory.
        known = ("call_id", "channel_id", "rate", "sample_rate", "channels", "encoding")
        self._setup |= {key: fields[key] for key in known if key in fields}

    def binary(self, data: bytes) -> None:
        if not self.call:
            self._start(parse(Setup, self._setup))
        for leg, samples in zip(self._legs, self._decoder.decode(data), strict=True):
            leg.audio(samples)

    def fail(self, error: Exception) -> None:
        if self._answers:
            self._send(error_event(self.call.id if self.call else self.name, error))

    def _start(self, setup: Setup) -> None:
        if setup.rate is None:
            raise ProtocolError(
                "the sample rate is not known; add ?rate=8000, or the true rate, to the URL"
            )
        rate, self._decoder = check_rate(setup.rate), PcmDecoder(setup.encoding, setup.channels)
        self.call = self._board.open(
            setup.call_id, self.name, self._send if self._answers else None
        )
        self._legs = [self.call.leg(channel, rate) for channel in range(setup.channels)]


def _fields(message: str) -> dict[str, object]:
    """A JSON object's, or those of Asterisk's `EVENT key:value` form. Free text has none."""
    event, *words = message.split() or [""]
    if event == "MEDIA_START":
        return {"event": event, **dict(word.partition(":")[::2] for word in words)}
    try:
        fields = json.loads(message)
    except (ValueError, RecursionError):
        return {}
    return fields if isinstance(fields, dict) else {}
