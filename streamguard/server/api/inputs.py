"""The routes that take calls, and the record of those that are turned away before they begin."""

import asyncio
import uuid
from collections.abc import Coroutine
from contextlib import suppress
from functools import partial

from aiohttp import web

from streamguard.errors import BusyError
from streamguard.server.api.access import Access
from streamguard.server.calls import Switchboard
from streamguard.server.calls.board import ARRIVAL, Arrival
from streamguard.server.config import Config
from streamguard.server.inputs.dialogues.dialogue import NOT_TAGS, Dialogue
from streamguard.server.inputs.listeners import DIALOGUES
from streamguard.server.inputs.sockets import Sockets
from streamguard.server.store.database import Database, StoreError
from streamguard.server.store.records import digest
from streamguard.server.store.writing import claim

# Set by a load balancer that offers a refused request to another worker, the same each time.
REQUEST_HEADER = "Streamguard-Request"
RETRIED_S = 2


class CallRoutes:
    def __init__(
        self, board: Switchboard, database: Database, access: Access, config: Config
    ) -> None:
        self._board = board
        self._database = database
        self._access = access
        self._sockets = Sockets(board, config)
        self._claims: set[asyncio.Task[object]] = set()

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/microphone", self._test),
            *(
                web.get(f"/{name}{{slash:/?}}", partial(self._call, kind))
                for name, kind in DIALOGUES.items()
            ),
        ]

    async def close(self) -> None:
        await self._sockets.close()
        await asyncio.gather(*self._claims)

    async def _test(self, request: web.Request) -> web.WebSocketResponse:
        self._access.check_reader(request)
        ARRIVAL.set(Arrival(is_test=True))
        return await self._sockets.handle(DIALOGUES["stream"], request)

    async def _call(self, kind: type[Dialogue], request: web.Request) -> web.WebSocketResponse:
        ARRIVAL.set(Arrival(may_read=self._access.check_sender(request)))
        offer = request.headers.get(REQUEST_HEADER)
        if offer and not self._board.refusal():
            self._meanwhile(self._claim(offer))
        try:
            return await self._sockets.handle(kind, request)
        except BusyError as error:
            # Most protocols give their id only after the upgrade.
            given = request.query.get("call_id") or request.headers.get("audiohook-session-id")
            call_id = given or f"{kind.name}-{uuid.uuid4()}"
            tags = {name: value for name, value in request.query.items() if name not in NOT_TAGS}
            refuse = partial(self._board.refuse, call_id, kind.name, str(error), tags)
            self._meanwhile(self._unless_taken(offer, refuse)) if offer else refuse()
            raise

    async def _unless_taken(self, offer: str, refuse: partial[None]) -> None:
        """A call that another worker took was screened, and one that all refused counts once."""
        await asyncio.sleep(RETRIED_S)
        if await self._claim(offer):
            refuse()

    async def _claim(self, offer: str) -> bool:
        with suppress(StoreError):
            return await self._database.run(claim, digest(offer))
        return True

    def _meanwhile(self, job: Coroutine[None, None, object]) -> None:
        self._claims.add(task := asyncio.create_task(job))
        task.add_done_callback(self._claims.discard)
