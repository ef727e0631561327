"""Starting the listeners and outputs, and stopping them so that every call gets its summary."""

import asyncio
import uuid
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass

from streamguard.engine.core import Engine
from streamguard.engine.pool import Pool
from streamguard.errors import SettingsError
from streamguard.server.api.site import Site
from streamguard.server.calls import Switchboard
from streamguard.server.config import Config, Secrets
from streamguard.server.inputs.listeners import LISTENERS, Listener
from streamguard.server.inputs.settings import Address
from streamguard.server.stdout import StandardOutput
from streamguard.server.store import deliveries, upkeep
from streamguard.server.store.database import Database, StoreError
from streamguard.server.store.recorder import Recorder
from streamguard.server.store.writing import Worker
from streamguard.server.webhooks import Webhooks, receiver_of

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
        stack.callback((database := Database(config.store)).close)
        pool = await stack.enter_async_context(Pool(detector, threads))
        board = Switchboard(pool, detector, config)
        if as_json is not None:
            stack.push_async_callback(StandardOutput(board, as_json).close, DRAIN_S)
        recorder = await stack.enter_async_context(_recording(board, database, config))
        if config.webhook:
            await stack.enter_async_context(
                _webhooks(board, recorder, str(config.webhook), secrets)
            )
        addresses, urls = {}, {}
        # The site starts first and so stops last: its event stream gets every summary.
        site = Listener(
            lambda address, *_: Site(board, recorder, detector, config, secrets).listening(address),
            "https" if config.tls else "http",
        )
        for name, (start, scheme) in {"websocket": site, **LISTENERS}.items():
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
async def _recording(
    board: Switchboard, database: Database, config: Config
) -> AsyncIterator[Recorder]:
    worker = Worker(uuid.uuid4().hex, receiver_of(str(config.webhook)) if config.webhook else None)
    board.recorder = recorder = Recorder(database, worker, board.metrics)
    recorder.on_problem = lambda problem: board.report("store", problem)
    keep_s = config.keep_days * 86_400 if database.keeps_history else upkeep.PASSING_S
    writing = asyncio.create_task(recorder.run())
    chores = asyncio.create_task(upkeep.keep_up(recorder, board.metrics, keep_s))
    try:
        yield recorder
    finally:
        chores.cancel()
        is_whole = await recorder.drain(DRAIN_S)
        writing.cancel()
        if is_whole:
            with suppress(StoreError):
                await database.run(upkeep.retire, worker)
        else:
            board.report("store", "stopped before the store had taken every call")


@asynccontextmanager
async def _webhooks(
    board: Switchboard, recorder: Recorder, url: str, secrets: Secrets
) -> AsyncIterator[None]:
    webhooks, database = Webhooks(board, recorder, url, secrets.webhook_secret), recorder.database
    task = asyncio.create_task(webhooks.run())
    try:
        yield
    finally:
        await recorder.stored()
        webhooks.close()
        with suppress(TimeoutError):
            await asyncio.wait_for(task, DRAIN_S)
        if not database.keeps_history and await database.run(deliveries.waiting) > 0:
            board.report("webhook", "stopped before the webhook had taken every event")
