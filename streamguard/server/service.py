"""Starting the listeners and outputs, and stopping them so that every call gets its summary."""

import asyncio
import logging
import socket
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial

from aiohttp import web
from aiohttp.http import HttpProcessingError

from streamguard.detector import Detector
from streamguard.engine.pool import Pool
from streamguard.errors import SettingsError
from streamguard.server.calls import Switchboard
from streamguard.server.config import Address, Config, Secrets, Tls
from streamguard.server.console import Console
from streamguard.server.inputs.audiosocket import AudioSocketServer
from streamguard.server.inputs.rtp import RtpServer
from streamguard.server.site import Site
from streamguard.server.webhooks import Webhooks

DRAIN_S = 4  # for each output, at shutdown
UDP_BUFFER_BYTES = 4 << 20
BACKLOG = 512

Starter = Callable[[Address, Switchboard, Config], AbstractAsyncContextManager[Address]]


@dataclass(frozen=True, slots=True)
class Service:
    board: Switchboard
    addresses: dict[str, Address]  # as bound, so with any port 0 filled in


@asynccontextmanager
async def running(
    detector: Detector,
    config: Config,
    secrets: Secrets,
    as_json: bool | None = None,
    threads: int = 1,
) -> AsyncIterator[Service]:
    """The server, for the length of an `async with`. With `as_json` None it prints nothing."""
    async with AsyncExitStack() as stack:
        board = Switchboard(await stack.enter_async_context(Pool(detector, threads)), config.limits)
        if as_json is not None:
            stack.push_async_callback(Console(board, as_json).close, DRAIN_S)
        if config.webhook:
            await stack.enter_async_context(_webhooks(board, str(config.webhook), secrets))
        addresses = {}
        # The site starts first and so stops last: its event stream gets every summary.
        site = partial(_site, detector=detector, secrets=secrets)
        listeners: dict[str, Starter] = {
            "websocket": site,
            "audiosocket": _audiosocket,
            "rtp": _rtp,
        }
        for name, start in listeners.items():
            if address := getattr(config, name):
                try:
                    addresses[name] = await stack.enter_async_context(start(address, board, config))
                except OSError as error:
                    raise SettingsError(
                        f"cannot listen on {address} ({error.strerror}); choose another --{name}"
                    ) from error
        try:
            yield Service(board, addresses)
        finally:
            board.closing = True


@asynccontextmanager
async def _webhooks(board: Switchboard, url: str, secrets: Secrets) -> AsyncIterator[None]:
    webhooks = Webhooks(board, url, secrets.webhook_secret)
    task = asyncio.create_task(webhooks.run())
    try:
        yield
    finally:
        webhooks.outbox.close()
        try:
            await asyncio.wait_for(task, DRAIN_S)
        except TimeoutError:
            board.report("webhook", "stopped before the webhook had taken every event")


@asynccontextmanager
async def _site(
    address: Address, board: Switchboard, config: Config, detector: Detector, secrets: Secrets
) -> AsyncIterator[Address]:
    site = Site(board, detector, config, secrets)
    # No logs of requests, even malformed ones: a URL or header may hold the token.
    quiet = logging.getLogger("streamguard.http")
    quiet.addFilter(
        lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))
    )
    runner = web.AppRunner(
        site.app, access_log=None, logger=quiet, shutdown_timeout=DRAIN_S / 2, auto_decompress=False
    )
    await runner.setup()
    try:
        await web.TCPSite(
            runner, *address, ssl_context=_tls(config.tls) if config.tls else None, backlog=BACKLOG
        ).start()
        yield Address(*runner.addresses[0][:2])
    finally:
        await site.close()
        await runner.cleanup()


@asynccontextmanager
async def _audiosocket(
    address: Address, board: Switchboard, config: Config
) -> AsyncIterator[Address]:
    calls = AudioSocketServer(board, config)
    server = await asyncio.start_server(calls.handle, *address, backlog=BACKLOG)
    try:
        yield Address(*server.sockets[0].getsockname()[:2])
    finally:
        server.close()
        await calls.close()


@asynccontextmanager
async def _rtp(address: Address, board: Switchboard, config: Config) -> AsyncIterator[Address]:
    loop = asyncio.get_running_loop()
    transport, calls = await loop.create_datagram_endpoint(
        lambda: RtpServer(board, config), address
    )
    with suppress(OSError):  # the system may cap it
        transport.get_extra_info("socket").setsockopt(
            socket.SOL_SOCKET, socket.SO_RCVBUF, UDP_BUFFER_BYTES
        )
    try:
        yield Address(*transport.get_extra_info("sockname")[:2])
    finally:
        transport.close()
        await calls.close()


def _tls(files: Tls) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(files.certificate, files.key)
    except ssl.SSLError as error:
        raise SettingsError(
            f"{files.certificate} and {files.key} are not a PEM certificate and its key"
        ) from error
    return context
