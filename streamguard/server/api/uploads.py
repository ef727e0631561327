"""POST /scan: the segments and summaries of a recording, which is held only in memory."""

import asyncio
import time

from aiohttp import web

from streamguard.audio.recording import open_recordings
from streamguard.engine.core import Engine
from streamguard.errors import AudioError, BusyError
from streamguard.output.events import Event
from streamguard.recordings.channels import Selection
from streamguard.recordings.findings import Findings
from streamguard.recordings.scan import Scan
from streamguard.server.calls import LONGEST_ID, Switchboard

AT_ONCE = 4  # received at once; they are scored one by one
MOST_CHANNELS = 8
RECEIVING_S = 120


class Uploads:
    def __init__(self, board: Switchboard, detector: Engine) -> None:
        self._board = board
        self._detector = detector
        self._places = asyncio.Semaphore(AT_ONCE)
        self._turn = asyncio.Lock()

    async def handle(self, request: web.Request) -> web.Response:
        limit = self._board.settings.limits.upload_bytes
        if (request.content_length or 0) > limit:
            raise web.HTTPRequestEntityTooLarge(limit, request.content_length or 0)
        if request.content_type.startswith("multipart/"):
            raise web.HTTPUnsupportedMediaType(
                text="send the file as the body, as curl's --data-binary does\n"
            )
        if self._places.locked() or self._board.pool.overloaded:
            raise BusyError("too much is being scored; try again shortly")
        async with self._places:
            async with asyncio.timeout(RECEIVING_S):
                content = await request.read()
            async with self._turn:
                name = request.query.get("name", "upload")[-LONGEST_ID:]
                return web.json_response(await asyncio.to_thread(self._scan, name, content))

    def _scan(self, name: str, content: bytes) -> list[Event]:
        """A packet capture holds a recording for each call, which share the limit."""
        left_s = longest_s = self._board.settings.limits.upload_s
        too_long = AudioError(f"the recording is over {longest_s:g} s; use `streamguard scan`")
        events = []
        for source, file in open_recordings(name, content).items():
            if file.channels > MOST_CHANNELS:
                raise AudioError(f"it has {file.channels} channels; upload at most {MOST_CHANNELS}")
            if (file.expected_s or 0) > left_s:
                raise too_long
            scan = Scan(self._detector, source, Selection(end_s=left_s + 1), file)
            for verdict in scan:
                if verdict.end_s > left_s:
                    raise too_long
                self._give_way()
            left_s -= max((summary.duration_s for summary in scan.summaries), default=0)
            events += Findings.of(scan, source).events()
        return events

    def _give_way(self) -> None:
        if self._board.closing:
            raise BusyError("the server is shutting down; try another server")
        if self._board.pool.overloaded:
            time.sleep(0.05)  # live calls come first
