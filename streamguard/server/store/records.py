"""A call's record, and the columns and search terms that are drawn from it."""

import hashlib
import json
import re
import secrets
from datetime import UTC, datetime
from typing import Any, Literal

from streamguard.output.events import Event, error_event
from streamguard.results import Label

Record = dict[str, Any]
State = Literal["live", "ended", "interrupted", "refused"]
Truth = Literal["genuine", "spoof"]
KEY_PATTERN = r"^[0-9a-f]{24}$"
WORST_FIRST: tuple[Label, ...] = ("spoof", "uncertain", "genuine", "no_speech")


def timestamp(moment: float) -> str:
    """RFC 3339, in UTC."""
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


def first_key(moment: float) -> str:
    """What sorts just before the keys of the calls that start in this millisecond."""
    return f"{min(max(round(moment * 1e6) // 1000, 0), 16**11 - 1):011x}"


def new_key(moment: float) -> str:
    """Names one call, which its id need not: a phone system may use an id twice."""
    return f"{first_key(moment)}{round(moment * 1e6) % 1000:03x}{secrets.token_hex(5)}"


def overall_label(state: State, legs: list[Record]) -> Label | None:
    """A spoof on any leg counts, but only the caller's own voice can clear a call."""
    if state == "refused":
        return None
    labels = {leg["label"] for leg in legs if leg["role"] == "caller" or leg["label"] == "spoof"}
    label: Label = min(labels, key=WORST_FIRST.index, default="no_speech")
    doubted = state == "interrupted" or any(leg["alerts"] for leg in legs)
    return "uncertain" if label == "genuine" and doubted else label


def failure_event(record: Record, moment: float) -> Event:
    """Says that a call went unscreened, wholly or from some point on."""
    shared = {name: record[name] for name in ("key", "model", "protocol", "state", "tags")}
    return error_event(record["source"], record["message"]) | {"time": timestamp(moment)} | shared


def columns(record: Record) -> dict[str, Any]:
    ended = record["ended_at"]
    legs = [f"{leg['label']} {leg['alerts']} {leg['paused']}" for leg in record["legs"]]
    return {
        "key": record["key"],
        "source": escaped(record["source"]),
        "model": escaped(record["model"]),
        "state": record["state"],
        "label": record["label"],
        "alerted": record["alerted"],
        "ended": ended and datetime.fromisoformat(ended).timestamp(),
        "mark": " ".join([record["state"], *legs]),
        "record": json.dumps(record, separators=(",", ":")),
    }


def escaped(text: str) -> str:
    """As ASCII that any database takes, even if it held a NUL or half a surrogate pair."""
    return text.encode("unicode_escape").decode()


def terms_of(record: Record) -> set[int]:
    tags = record["tags"]
    return set(
        map(term, [record["source"], *tags.values(), *(f"{k}:{v}" for k, v in tags.items())])
    )


def term(text: str) -> int:
    """Blind to case, to `=` for `:`, and to the spaces and plus sign of a phone number."""
    return digest(re.sub(r"[\s+]", "", text).replace("=", ":").casefold())


def digest(text: str) -> int:
    hashed = hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8)
    return int.from_bytes(hashed.digest(), signed=True)
