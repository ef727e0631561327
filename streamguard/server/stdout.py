"""Events on standard output, written from a thread so that a full pipe holds up no call."""

import asyncio
import json
import os
import queue
import sys
import threading

from streamguard.output.events import Event
from streamguard.output.text import percent, printable
from streamguard.server.calls import Switchboard
from streamguard.server.outbox import has_room


class StandardOutput:
    """Every event as JSON, or else a plain line for each alert, summary and error."""

    def __init__(self, board: Switchboard, as_json: bool) -> None:
        self._as_json = as_json
        self._lines = queue.SimpleQueue[str | None]()
        self._unsent = board.metrics.unsent.labels("stdout")
        self._thread = threading.Thread(target=self._write, daemon=True)
        self._thread.start()
        board.listeners.append(self._offer)

    async def close(self, timeout_s: float) -> None:
        self._lines.put(None)
        await asyncio.to_thread(self._thread.join, timeout_s)

    def _offer(self, event: Event) -> None:
        if self._as_json or event["type"] != "verdict":
            if has_room(self._lines.qsize(), event):
                self._lines.put(json.dumps(event) if self._as_json else _plain(event))
            else:
                self._unsent.inc()

    def _write(self) -> None:
        """A line that cannot be written is counted, and the next is tried."""
        torn = False
        for line in iter(self._lines.get, None):
            data = ("\n" * torn + f"{line}\n").encode()
            try:
                while data:
                    # Unbuffered: a thread stuck inside sys.stdout would keep the process alive.
                    written = os.write(sys.stdout.fileno(), data)
                    torn, data = not data[:written].endswith(b"\n"), data[written:]
            except OSError:
                self._unsent.inc()


def _plain(event: Event) -> str:
    if event["type"] == "error":
        return printable(f"error    {event['source']}: {event['message']}")
    judged = f"{event['label']:9}  spoof probability {percent(event['spoof_probability']):>5}"
    return printable(f"{event['type']:7}  {judged}  channel {event['channel']}  {event['source']}")
