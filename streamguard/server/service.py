"""Starting the listeners and outputs, and stopping them so that every call gets its summary."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial

from aiohttp import web
from aiohttp.http import HttpProcessingError

from streamguard.engine.core import Engine
from streamguard.engine.pool import Pool
from streamguard.errors import SettingsError
from streamguard.server.calls import Switchboard
from streamguard.server.config import Config, Secrets
from streamguard.server.console import Console
from streamguard.server.inputs.listeners import BACKLOG, LISTENERS, Listener
from streamguard.server.inputs.settings import Address, InputSettings
from streamguard.server.site import Site
from streamguard.server.webhooks import Webhooks

DRAIN_S = 4  # for each output, at shutdown


@dataclass(frozen=True, slots=True)
class Service:
    board: Switchboard
    addresses: dict[str, Address]  # as bound, so with any port 0 filled in
    urls: dict[str, str]


@asynccontextmanager
async def running(
    detector: Engine,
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
        addresses, urls = {}, {}
        # The site starts first and so stops last: its event stream gets every summary.
        site = partial(_site, config=config, detector=detector, secrets=secrets)
        listeners = {"websocket": Listener(site, "https" if config.tls else "http"), **LISTENERS}
        for name, (start, scheme) in listeners.items():
            if address := getattr(config, name):
                try:
                    addresses[name] = await stack.enter_async_context(start(address, board, config))
                except OSError as error:
                    raise SettingsError(
                        f"cannot listen on {address} ({error.strerror}); choose another --{name}"
                    ) from error
                urls[name] = f"{scheme}://{addresses[name]}"
        try:
            yield Service(board, addresses, urls)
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
    address: Address,
    board: Switchboard,
    inputs: InputSettings,
    config: Config,
    detector: Engine,
    secrets: Secrets,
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
            runner,
            *address,
            ssl_context=config.tls.context() if config.tls else None,
            backlog=BACKLOG,
        ).start()
        yield Address(*runner.addresses[0][:2])
    finally:
        await site.close()
        await runner.cleanup()
