"""Binary audio on a WebSocket: our own clients, FreeSWITCH, Vonage and Asterisk."""

import json
import re
import uuid
from collections.abc import Mapping

from pydantic import AliasChoices, BaseModel, ConfigDict, Field

from streamguard.audio.codecs.decoders import Decoder, open_decoder
from streamguard.audio.codecs.table import CODECS, Encoding
from streamguard.audio.pcm import PcmDecoder
from streamguard.audio.samples import check_rate
from streamguard.errors import ProtocolError
from streamguard.output.events import error_event
from streamguard.server.calls import Listener, Switchboard
from streamguard.server.inputs.dialogues.dialogue import SETUP_KEYS, Dialogue, parse
from streamguard.server.inputs.track import Track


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

    def text(self, message: str) -> None:
        fields = _fields(message)
        self.over = fields.get("type") == "end"
        self._tag(_tags(fields))
        if self.call or self.over:
            return
        if fields.get("event") == "MEDIA_START":
            self._answers = False  # Asterisk would read verdicts as commands
            fields["encoding"] = str(fields.get("format"))[:40]
        elif rate := re.search(r"rate=(\d+)", str(fields.get("content-type"))):
            fields["rate"] = rate[1]
        # Only known keys, so that endless metadata takes no memory.
        self._setup |= {key: fields[key] for key in SETUP_KEYS if key in fields}

    def binary(self, data: bytes) -> None:
        if not self.call:
            self._start(parse(Setup, self._setup))
        self._track.audio(self._decoder.decode(data), self._rate)

    def fail(self, error: Exception) -> None:
        if self._answers:
            self._send(error_event(self._call_id or self.name, error))

    def _start(self, setup: Setup) -> None:
        self._call_id = setup.call_id
        self._decoder, self._rate = _decoder(setup)
        self._track = Track(self._open(self._send if self._answers else None))


def _decoder(setup: Setup) -> tuple[Decoder | PcmDecoder, int]:
    """And its rate, which a codec's name implies."""
    codec = CODECS.get(setup.encoding)
    if not codec and setup.encoding not in tuple(Encoding):
        names = ", ".join(dict.fromkeys((*Encoding, *CODECS)))
        raise ProtocolError(f"unknown encoding {setup.encoding!r}; use one of {names}")
    if codec and not codec.is_pcm:
        if setup.channels > 1:
            raise ProtocolError(f"{setup.encoding} carries one channel; open a socket for each")
        return open_decoder(codec), codec.rate
    if (rate := codec.rate if codec and setup.rate is None else setup.rate) is None:
        raise ProtocolError(
            "the sample rate is not known; add ?rate=8000, or the true rate, to the URL"
        )
    return PcmDecoder(codec.coding if codec else setup.encoding, setup.channels), check_rate(rate)


def _tags(fields: dict[str, object]) -> dict[str, object]:
    """A client's own keys, but not those of a platform's events, such as the digits pressed."""
    event = fields.get("event")
    if event == "MEDIA_START":
        tags = {"channel": fields.get("channel")}
    else:
        tags = dict(fields) if event in (None, "websocket:connected") else {}
    for key in ("channel_variables", "tags"):
        if isinstance(more := fields.get(key), dict):
            tags |= more
    return tags


def _fields(message: str) -> dict[str, object]:
    """A JSON object's, or those of Asterisk's `EVENT key:value` form. Free text has none."""
    event, *words = message.split() or [""]
    if event == "MEDIA_START":
        return {"event": event, **dict(word.partition(":")[::2] for word in words)}
    try:
        fields = json.loads(message)
    except ValueError, RecursionError:
        return {}
    return fields if isinstance(fields, dict) else {}
