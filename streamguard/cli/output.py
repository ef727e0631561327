"""Live results as lines of JSON or of plain text."""

import json
import sys

from streamguard.output.events import Event, error_event, events
from streamguard.output.text import printable, summary_line, verdict_line
from streamguard.results import Judgement, Summary, Verdict


def complain(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


class Output:
    """Plain lines: one for each verdict and each summary."""

    def result(self, source: str, result: Judgement) -> None:
        if isinstance(result, Verdict):
            print(verdict_line(result), flush=True)
        elif isinstance(result, Summary):
            print(summary_line(result, source), flush=True)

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
