"""The HTTP server: its routes, and what all of them share."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from streamguard.engine.core import Engine
from streamguard.errors import AudioError, BusyError
from streamguard.output.events import error_event
from streamguard.server.api.access import Access
from streamguard.server.api.description import description
from streamguard.server.api.desk import Desk
from streamguard.server.api.events import EventStream
from streamguard.server.api.inputs import CallRoutes
from streamguard.server.api.uploads import Uploads
from streamguard.server.calls import Switchboard
from streamguard.server.config import Config, Secrets
from streamguard.server.console.pages import Console
from streamguard.server.inputs.settings import BACKLOG, Address
from streamguard.server.store.database import StoreError
from streamguard.server.store.recorder import Recorder

CLOSING_S = 2
HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
CROSS_ORIGIN_HEADERS = {
    "Access-Control-Allow-Methods": "GET, POST, DELETE",
    "Access-Control-Allow-Headers": "Authorization, Content-Type, Last-Event-ID, X-API-KEY",
    "Access-Control-Expose-Headers": "Streamguard-Store",
    "Access-Control-Max-Age": "600",
    "Vary": "Origin",
}


class Site:
    def __init__(
        self,
        board: Switchboard,
        recorder: Recorder,
        engine: Engine,
        config: Config,
        secrets: Secrets,
    ) -> None:
        self._board = board
        self._recorder = recorder
        self._config = config
        self._access = access = Access(config, secrets)
        self._calls = CallRoutes(board, recorder.database, access, config)
        self._desk = Desk(recorder)
        self._events = EventStream(board, recorder)
        # These check access themselves, each in its own way. Every other route needs the token.
        own_checks = [
            web.get("/healthz", self._health),
            *self._calls.routes(),
            *Console(access, engine, config, secrets).routes(),
        ]
        self.app = web.Application(
            middlewares=[self._guard], client_max_size=config.limits.upload_bytes + 1
        )
        self._self_checked = {route.resource for route in self.app.add_routes(own_checks)}
        self.app.add_routes(
            [
                web.get("/events", self._events.handle, allow_head=False),
                web.get("/metrics", self._metrics),
                web.get("/openapi.json", self._description),
                web.post("/scan", Uploads(board, engine).handle),
                *self._desk.routes(),
            ]
        )
        self.app.on_response_prepare.append(self._add_headers)

    @asynccontextmanager
    async def listening(self, address: Address) -> AsyncIterator[Address]:
        # No logs of requests, even malformed ones: a URL or header may hold the token.
        (quiet := logging.getLogger("streamguard.http")).addFilter(_is_our_fault)
        runner = web.AppRunner(
            self.app,
            access_log=None,
            logger=quiet,
            shutdown_timeout=CLOSING_S,
            auto_decompress=False,
            keepalive_timeout=self._config.limits.start_s,  # also before the first request
        )
        await runner.setup()
        try:
            tls = self._config.tls.context() if self._config.tls else None
            await web.TCPSite(runner, *address, ssl_context=tls, backlog=BACKLOG).start()
            yield Address(*runner.addresses[0][:2])
        finally:
            await self._calls.close()
            await self._recorder.stored()
            self._desk.close()
            self._events.close()
            await runner.cleanup()

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.method == "OPTIONS" and self._access.named_origin(request):
            return web.Response(status=204)  # a browser's preflight, which carries no token
        try:
            if request.match_info.route.resource not in self._self_checked:
                self._access.check_reader(request)
            return await handler(request)
        except web.HTTPUnauthorized, web.HTTPForbidden:
            self._board.metrics.refusals.labels("access").inc()
            raise
        except (BusyError, StoreError) as error:
            return web.json_response(
                error_event(request.path, error), status=503, headers={"Retry-After": "5"}
            )
        except AudioError as error:
            return web.json_response(error_event(request.path, error), status=422)
        except TimeoutError:
            raise web.HTTPRequestTimeout(text="the body did not arrive in time\n") from None
        except ConnectionError, web.RequestPayloadError, HttpProcessingError:
            raise web.HTTPBadRequest(text="the body broke off\n") from None

    async def _add_headers(self, request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(HEADERS)
        if self._recorder.problem:  # what can still be read may be out of date
            response.headers["Streamguard-Store"] = "unavailable"
        if origin := self._access.named_origin(request):
            response.headers.update(CROSS_ORIGIN_HEADERS | {"Access-Control-Allow-Origin": origin})

    async def _health(self, request: web.Request) -> web.Response:
        """503 while a new call would be refused, so that a load balancer sends it elsewhere.

        An unwell store is no reason for that: the call would go unscreened.
        """
        refusal = self._board.refusal()
        troubles = filter(None, [refusal, self._recorder.problem and "store unavailable"])
        return web.Response(text=f"{', '.join(troubles) or 'ok'}\n", status=503 if refusal else 200)

    async def _metrics(self, request: web.Request) -> web.Response:
        body = generate_latest(self._board.metrics.registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def _description(self, request: web.Request) -> web.Response:
        return web.json_response(description())


def _is_our_fault(record: logging.LogRecord) -> bool:
    theirs = (HttpProcessingError, web.RequestPayloadError, ConnectionError)
    return not (record.exc_info and isinstance(record.exc_info[1], theirs))
