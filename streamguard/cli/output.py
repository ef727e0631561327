"""Results as lines of JSON or of plain text."""

import json
import sys

from streamguard.events import Event, error_event, events
from streamguard.results import Judgement, Summary, Verdict
from streamguard.text import clock, percent, printable


def complain(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


class Output:
    """Plain lines: one for each verdict and each summary."""

    def result(self, source: str, result: Judgement) -> None:
        label = f"{result.label:9}  spoof probability {percent(result.spoof_probability):>5}"
        if isinstance(result, Verdict):
            alert = "  ALERT" if result.alert else ""
            channel = f"  channel {result.channel}" if result.channel else ""
            print(f"{clock(result.end_s):>9}  {label}{channel}{alert}", flush=True)
        elif isinstance(result, Summary):
            print(f"summary    {label}  {_details(result)}  {printable(source)}", flush=True)

    def warning(self, message: str) -> None:
        complain(f"warning: {message}")

    def error(self, source: str, error: Exception) -> None:
        complain(f"error: {error}")


class JsonOutput(Output):
    def result(self, source: str, result: Judgement) -> None:
        for event in events(source, result):
            write_json(event)

    def error(self, source: str, error: Exception) -> None:
        write_json(error_event(source, error))
        super().error(source, error)


def write_json(event: Event) -> None:
    print(json.dumps(event), flush=True)


def _details(summary: Summary) -> str:
    details = [f"{summary.speech_s:.1f} s of speech in {summary.duration_s:.1f} s"]
    if summary.channel:
        details.append(f"channel {summary.channel}")
    if summary.alerts:
        details.append(f"alerts: {summary.alerts}")
    if summary.heard_fraction < 1:
        details.append(f"{100 * (1 - summary.heard_fraction):.1f} % of the audio lost")
    return ", ".join(details)
