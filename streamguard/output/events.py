"""Results as the JSON objects that every machine-readable output shares."""

from dataclasses import fields
from typing import Any

from streamguard.results import Judgement, Verdict

Event = dict[str, Any]

OPTIONAL = {"reconstruction_error", "reason", "loss_cause"}  # left out when they have no value


def events(source: str, result: Judgement) -> list[Event]:
    """The result's event, followed by an alert if it raises one."""
    event: Event = {"type": type(result).__name__.lower(), "source": source}
    for field in fields(result):
        value = getattr(result, field.name)
        if value is not None or field.name not in OPTIONAL:
            event[field.name] = round(value, 4) if isinstance(value, float) else value
    if isinstance(result, Verdict) and event.pop("alert"):
        return [event, event | {"type": "alert"}]
    return [event]


def error_event(source: str, error: Exception | str) -> Event:
    return {"type": "error", "source": source, "message": str(error)}
