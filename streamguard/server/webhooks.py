"""Posts the store's deliveries to the operator's URL."""

import asyncio
import hashlib
import hmac
import json
import time
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz

import aiohttp

from streamguard.output.events import Event
from streamguard.server.calls import Switchboard
from streamguard.server.store import deliveries
from streamguard.server.store.database import StoreError
from streamguard.server.store.deliveries import Delivery
from streamguard.server.store.recorder import Recorder

SENDERS = 16
TIMEOUT_S = 5
POLL_S = 0.5
FIRST_WAIT_S, LONGEST_WAIT_S = 0.5, 120


def receiver_of(url: str) -> str:
    return hashlib.sha256(url.encode()).hexdigest()[:16]


class Webhooks:
    def __init__(self, board: Switchboard, recorder: Recorder, url: str, secret: str) -> None:
        self._board = board
        self._database = recorder.database
        self._url = url
        self._secret = secret.encode()
        self._unsent = board.metrics.unsent.labels("webhook")
        self._sending = 0
        self._closing = False
        self._wake = asyncio.Event()
        board.listeners.append(self._notice)

    def _notice(self, event: Event) -> None:
        if event["type"] != "verdict":
            self._wake.set()

    def close(self) -> None:
        """`run` returns once nothing is due."""
        self._closing = True
        self._wake.set()

    async def run(self) -> None:
        session = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(TIMEOUT_S))
        async with session, asyncio.TaskGroup() as senders:
            while True:
                self._wake.clear()
                is_last = self._closing and not self._sending
                for delivery in await self._take():
                    self._sending += 1
                    senders.create_task(self._send(session, delivery))
                if is_last and not self._sending:
                    return
                with suppress(TimeoutError):
                    async with asyncio.timeout(POLL_S):
                        await self._wake.wait()

    async def _take(self) -> list[Delivery]:
        with suppress(StoreError):  # the recorder reports an unwell store
            if room := SENDERS - self._sending:
                return await self._database.run(deliveries.take, receiver_of(self._url), room)
        return []

    async def _send(self, session: aiohttp.ClientSession, delivery: Delivery) -> None:
        event = json.loads(delivery.body)
        failure, asked_s = await self._post(session, delivery.body.encode(), event["delivery"])
        gives_up = failure and delivery.age_s > deliveries.RETRYING_S
        if failure:
            self._board.metrics.webhook_failures.inc()
        with suppress(StoreError):  # then its lease runs out, and it is sent again
            if failure and not gives_up:
                wait_s = min(FIRST_WAIT_S * 2 ** min(delivery.tries, 20), LONGEST_WAIT_S)
                wait_s = min(max(wait_s, asked_s), deliveries.RETRYING_S)
                await self._database.run(deliveries.postpone, delivery, wait_s)
            else:
                await self._database.run(deliveries.remove, delivery)
        if gives_up:
            self._unsent.inc()
            self._board.report(
                event["source"],
                f"for a day the webhook did not take its {event['type']} ({failure})",
            )
        self._sending -= 1
        self._wake.set()

    async def _post(
        self, session: aiohttp.ClientSession, body: bytes, delivery: str
    ) -> tuple[str | None, float]:
        """What went wrong, in words that leave out the URL, and how long we were asked to wait."""
        now = int(time.time())
        digest = hmac.digest(self._secret, f"{now}.".encode() + body, "sha256").hex()
        headers = {
            "Content-Type": "application/json",
            "Streamguard-Delivery": delivery,
            "Streamguard-Signature": f"t={now},v1={digest}",
        }
        try:
            async with session.post(
                self._url, data=body, headers=headers, allow_redirects=False
            ) as reply:
                failure = None if reply.status < 300 else f"status {reply.status}"
                return failure, retry_after_s(reply.headers.get("Retry-After", ""))
        except (aiohttp.ClientError, TimeoutError) as error:
            return type(error).__name__, 0


def retry_after_s(header: str) -> float:
    """It is seconds or a date."""
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(header):
            return mktime_tz(date) - time.time()
        return int(header)
    return 0
