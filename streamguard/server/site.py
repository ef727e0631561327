"""The HTTP routes."""

import asyncio
import json
from contextlib import suppress
from functools import partial

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from streamguard.engine.core import Engine
from streamguard.errors import AudioError, BusyError
from streamguard.output.events import Event, error_event
from streamguard.server.access import check_access
from streamguard.server.calls import Switchboard
from streamguard.server.config import Config, Secrets
from streamguard.server.inputs.listeners import DIALOGUES
from streamguard.server.inputs.sockets import Sockets
from streamguard.server.outbox import Outbox
from streamguard.server.uploads import Uploads
from streamguard.web import TEMPLATES

MOST_WATCHERS = 50
QUIET_S = 10
COMMENT = b":\n\n"  # keeps proxies from closing a quiet stream, and finds a client that has gone
PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; "
    "script-src 'unsafe-inline' blob:; connect-src 'self'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


class Site:
    def __init__(
        self, board: Switchboard, detector: Engine, config: Config, secrets: Secrets
    ) -> None:
        self._board = board
        self._config = config
        self._secrets = secrets
        self._sockets = Sockets(board, config)
        self._watchers: set[Outbox] = set()
        self._html = TEMPLATES.get_template("calls.html").render(detector=detector)
        self.app = web.Application(
            middlewares=[self._guard], client_max_size=config.limits.upload_bytes + 1
        )
        self.app.add_routes(
            [
                web.get("/", self._page),
                web.get("/events", self._events),
                web.get("/healthz", self._health),
                web.get("/metrics", self._metrics),
                web.post("/scan", Uploads(board, detector).handle),
                *(
                    web.get(f"/{name}{{slash:/?}}", partial(self._sockets.handle, kind))
                    for name, kind in DIALOGUES.items()
                ),
            ]
        )
        board.listeners.append(self._broadcast)

    async def close(self) -> None:
        await self._sockets.close()
        for watcher in self._watchers:
            watcher.close()

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path != "/healthz":
            try:
                check_access(request, self._config, self._secrets)
            except web.HTTPException:
                self._board.metrics.refusals.labels("access").inc()
                raise
        try:
            return await handler(request)
        except BusyError as error:
            return web.json_response(
                error_event(request.path, error), status=503, headers={"Retry-After": "5"}
            )
        except AudioError as error:
            return web.json_response(error_event(request.path, error), status=422)

    async def _page(self, request: web.Request) -> web.Response:
        return web.Response(text=self._html, content_type="text/html", headers=PAGE_HEADERS)

    async def _health(self, request: web.Request) -> web.Response:
        """503 while a new call would be refused, so that a load balancer sends it elsewhere."""
        refusal = self._board.refusal()
        return web.Response(text=f"{refusal or 'ok'}\n", status=503 if refusal else 200)

    async def _metrics(self, request: web.Request) -> web.Response:
        body = generate_latest(self._board.metrics.registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def _events(self, request: web.Request) -> web.StreamResponse:
        if len(self._watchers) >= MOST_WATCHERS:
            raise BusyError(f"{MOST_WATCHERS} clients already follow the events; close one")
        headers = {"Content-Type": "text/event-stream", "Cache-Control": "no-store"}
        response, outbox = (
            web.StreamResponse(headers=headers),
            Outbox(self._board.metrics, "events"),
        )
        self._watchers.add(outbox)
        try:
            with suppress(ConnectionError):
                await response.prepare(request)
                await response.write(COMMENT)
                while chunk := await _next_chunk(outbox):
                    await response.write(chunk)
        finally:
            self._watchers.discard(outbox)
        return response

    def _broadcast(self, event: Event) -> None:
        for outbox in self._watchers:
            outbox.put(event)


async def _next_chunk(outbox: Outbox) -> bytes | None:
    try:
        async with asyncio.timeout(QUIET_S):
            event = await outbox.get()
    except TimeoutError:
        return COMMENT
    return f"data: {json.dumps(event)}\n\n".encode() if event else None
