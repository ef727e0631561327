"""What the WebSocket protocols have in common. They do no I/O, so they are easy to test."""

from collections.abc import Mapping
from typing import ClassVar, TypeVar

from pydantic import BaseModel, ValidationError

from streamguard.errors import ProtocolError
from streamguard.server.calls import Call, Listener, Switchboard
from streamguard.settings import describe

Message = TypeVar("Message", bound=BaseModel)

# Asterisk's names for formats, as (encoding, rate) outside RTP.
ASTERISK_FORMATS = {"ulaw": ("mulaw", 8000), "alaw": ("alaw", 8000), "slin": ("s16le", 8000)} | {
    f"slin{rate // 1000}": ("s16le", rate)
    for rate in (12_000, 16_000, 24_000, 32_000, 44_100, 48_000, 96_000, 192_000)
}


class Dialogue:
    """One connection. A method raises a StreamguardError to end it with that message."""

    name: ClassVar[str]

    def __init__(self, board: Switchboard, query: Mapping[str, str], send: Listener) -> None:
        self.call: Call | None = None
        self.over = False
        self._board = board
        self._query = query
        self._send = send

    def text(self, message: str) -> None:
        raise NotImplementedError

    def binary(self, data: bytes) -> None:
        raise ProtocolError(f"{self.name} sends no binary frames; for plain PCM use /stream")

    def fail(self, error: Exception) -> None:
        """Tell the client, if the protocol has a way."""

    def flush(self) -> None:
        """Hand over any audio that is held back."""


def parse(model: type[Message], message: str | Mapping[str, object]) -> Message:
    try:
        if isinstance(message, str):
            return model.model_validate_json(message)
        return model.model_validate(message)
    except ValidationError as error:
        raise ProtocolError(f"malformed message ({describe(error)})") from error
