"""What the WebSocket protocols have in common. They do no I/O, so they are easy to test."""

from collections.abc import Mapping
from itertools import islice
from typing import ClassVar

from pydantic import BaseModel, ValidationError

from streamguard.errors import BusyError, ProtocolError, StreamguardError
from streamguard.server.calls import Call, Listener, Switchboard
from streamguard.settings import describe

SETUP_KEYS = ("call_id", "channel_id", "rate", "sample_rate", "channels", "encoding")
NOT_TAGS = (*SETUP_KEYS, "token", "type", "event", "content-type")
MOST_WAITING_TAGS, LONGEST_WAITING_TAG = 64, 1024


class Dialogue:
    """One connection. A method raises a StreamguardError to end it with that message."""

    name: ClassVar[str]

    def __init__(self, board: Switchboard, query: Mapping[str, str], send: Listener) -> None:
        self.call: Call | None = None
        self.over = False
        self._board = board
        self._call_id = query.get("call_id")
        self._tags = _plain_values(query)
        self._send = send

    def text(self, message: str) -> None:
        raise NotImplementedError

    def binary(self, data: bytes) -> None:
        raise ProtocolError(f"{self.name} sends no binary frames; for plain PCM use /stream")

    def fail(self, error: Exception) -> None:
        """Tell the client, if the protocol has a way."""

    def leave(self) -> bool:
        """Ask the client to close, if the protocol has a way, and say whether it will."""
        return False

    def flush(self) -> None:
        """Hand over any audio that is held back."""

    def report(self, error: StreamguardError) -> None:
        """Publish why the connection is ending, under the call's id if that is known."""
        if self.call:
            self.call.cut_off(error)
        elif isinstance(error, BusyError):
            pass  # the switchboard has recorded it
        elif self._call_id:
            self._board.refuse(self._call_id, self.name, error, self._tags)
        else:
            self._board.report(self.name, error)

    def _open(self, listener: Listener | None = None) -> Call:
        self.call = self._board.open(self._call_id or "", self.name, listener, self._tags)
        return self.call

    def _tag(self, tags: Mapping[str, object]) -> None:
        """Those that come before the call wait for it; endless ones take no memory."""
        if self.call:
            self.call.tag(_plain_values(tags))
        else:
            self._tags = dict(islice((self._tags | _plain_values(tags)).items(), MOST_WAITING_TAGS))


def _plain_values(tags: Mapping[str, object]) -> dict[str, object]:
    return {
        key[:LONGEST_WAITING_TAG]: value[:LONGEST_WAITING_TAG] if isinstance(value, str) else value
        for key, value in tags.items()
        if key not in NOT_TAGS and isinstance(value, str | int | float) and value != ""
    }


def parse[Message: BaseModel](model: type[Message], message: str | Mapping[str, object]) -> Message:
    try:
        if isinstance(message, str):
            return model.model_validate_json(message)
        return model.model_validate(message)
    except ValidationError as error:
        raise ProtocolError(f"malformed message ({describe(error)})") from error
