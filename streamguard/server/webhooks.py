"""Alerts and summaries, posted to the operator's URL."""

import asyncio
import hmac
import json
import time
import uuid

import aiohttp

from streamguard.output.events import Event
from streamguard.server.calls import Switchboard
from streamguard.server.outbox import Outbox

SENDERS = 8
TIMEOUT_S = 5
WAITS_S = (0, 0.5, 2, 8, 30)  # before each attempt


class Webhooks:
    def __init__(self, board: Switchboard, url: str, secret: str) -> None:
        self._board = board
        self._url = url
        self._secret = secret.encode()
        self.outbox = Outbox(board.metrics, "webhook")
        board.listeners.append(self._offer)

    async def run(self) -> None:
        """Deliver until the outbox is closed and empty."""
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(TIMEOUT_S)) as session:
            await asyncio.gather(*(self._send(session) for _ in range(SENDERS)))

    def _offer(self, event: Event) -> None:
        if event["type"] in ("alert", "summary"):
            self.outbox.put(event)

    async def _send(self, session: aiohttp.ClientSession) -> None:
        async for event in self.outbox:
            body, delivery = json.dumps(event).encode(), str(uuid.uuid4())
            for wait_s in WAITS_S:
                await asyncio.sleep(wait_s)
                if not (failure := await self._post(session, body, delivery)):
                    break
            else:
                self.outbox.unsent.inc()
                self._board.report(
                    event["source"], f"the webhook did not take a {event['type']} ({failure})"
                )

    async def _post(self, session: aiohttp.ClientSession, body: bytes, delivery: str) -> str | None:
        """What went wrong, in words that leave out the URL, which may hold a secret."""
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
                return None if reply.status < 300 else f"status {reply.status}"
        except (aiohttp.ClientError, TimeoutError) as error:
            return type(error).__name__
