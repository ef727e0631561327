"""The routes under /calls: look-up, search, review, pausing and deletion."""

import asyncio
import json
import time
from contextlib import suppress
from functools import partial
from typing import Any, Self

from aiohttp import web
from pydantic import Field, ValidationError, model_validator

from streamguard.output.events import error_event
from streamguard.server.api.changes import Changes
from streamguard.server.calls import Role
from streamguard.server.store import queries, reviews
from streamguard.server.store.database import StoreError
from streamguard.server.store.queries import Search
from streamguard.server.store.recorder import Recorder
from streamguard.server.store.records import Record, Truth, timestamp
from streamguard.settings import Settings, describe

CALL = r"/calls/{id:[\s\S]+}"  # an id may hold slashes
LONGEST_WAIT_S = 60
LONGEST_BODY = 32_768
RECEIVING_S = 10
OBEYING_S = 3


class Lookup(Settings):
    wait: float = Field(
        0,
        ge=0,
        description="Hold the reply until the call begins, or its state or a label changes, "
        f"for at most this many seconds, and never more than {LONGEST_WAIT_S}",
    )


class Review(Settings):
    truth: Truth = Field(description="What the caller's voice really was")
    note: str | None = Field(None, max_length=2000)


class Legs(Settings):
    """One leg by its channel or its role, or with neither, all."""

    channel: int | None = Field(None, ge=0, le=63)
    role: Role | None = None

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.role and self.channel is not None:
            raise ValueError("give the leg's channel or its role, not both")
        return self


class Desk:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._database = recorder.database
        self._changes = Changes(recorder)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/calls", self._search),
            web.get("/rates", self._rates),
            web.get(f"{CALL}/timeline", self._timeline),
            web.get(CALL + r"/audio/{alert:\d{1,4}}", self._audio),
            web.post(f"{CALL}/review", self._review),
            web.post(f"{CALL}/pause", partial(self._pause, True)),
            web.post(f"{CALL}/resume", partial(self._pause, False)),
            web.get(CALL, self._look_up),
            web.delete(CALL, self._delete),
        ]

    def close(self) -> None:
        self._changes.close()

    async def _search(self, request: web.Request) -> web.Response:
        tags = [tag for tag in request.query.getall("tag", []) if tag]
        wanted = _parse(request, Search, _query(request) | {"tag": tags})
        if not self._database.keeps_history:
            if wanted.state not in (None, "live"):
                return web.json_response({"calls": [], "next": None})
            wanted = wanted.model_copy(update={"state": "live"})
        page, cursor = await self._database.run(queries.search, wanted)
        return web.json_response({"calls": page, "next": cursor})

    async def _rates(self, request: web.Request) -> web.Response:
        return web.json_response({"models": await self._database.run(reviews.rates)})

    async def _look_up(self, request: web.Request) -> web.Response:
        name = request.match_info["id"]
        wait_s = min(_parse(request, Lookup, _query(request)).wait, LONGEST_WAIT_S)
        found = await self._find(name)
        if wait_s and not found:
            await self._changes.wait(name, None, wait_s)
            found = await self._find(name)
        elif wait_s and found and (record := found[0])["state"] == "live":
            await self._changes.wait(record["key"], found[1], wait_s)
            found = await self._database.run(queries.find, record["key"])
        if not found:
            raise _unknown(request)
        return web.json_response(found[0])

    async def _timeline(self, request: web.Request) -> web.Response:
        channels = await self._database.run(queries.timeline, (await self._call(request))["key"])
        legs = [{"channel": channel, "verdicts": points} for channel, points in channels.items()]
        return web.json_response({"legs": legs})

    async def _audio(self, request: web.Request) -> web.Response:
        key, alert = (await self._call(request))["key"], int(request.match_info["alert"])
        if not (wav := await self._database.run(queries.clip, key, alert)):
            raise _error(web.HTTPNotFound, request, f"no audio was kept for alert {alert}")
        return web.Response(body=wav, content_type="audio/wav")

    async def _review(self, request: web.Request) -> web.Response:
        review = _parse(request, Review, await _body(request)).model_dump()
        review["reviewed_at"] = timestamp(time.time())
        record = await self._call(request)
        await self._database.run(queries.review, record["key"], review)
        return web.json_response(record | {"review": review})

    async def _pause(self, paused: bool, request: web.Request) -> web.Response:
        chosen = _parse(request, Legs, await _body(request) or _query(request))
        record = await self._call(request)
        if record["state"] != "live":
            raise _error(web.HTTPConflict, request, f"the call is {record['state']}, not live")
        channels = [chosen.channel]
        if chosen.role:
            channels = [leg["channel"] for leg in record["legs"] if leg["role"] == chosen.role]
            if not channels:
                message = (
                    f"no {chosen.role}'s leg is being scored; give a channel to pause it ahead"
                )
                raise _error(web.HTTPConflict, request, message)
        for channel in channels:
            await self._database.run(queries.order_pause, record["key"], channel, paused)
        status = 200 if await self._obeyed(record["key"]) else 202
        found = await self._database.run(queries.find, record["key"])
        return web.json_response(found[0] if found else record, status=status)

    async def _obeyed(self, key: str) -> bool:
        deadline = time.monotonic() + OBEYING_S
        await self._recorder.stored()  # the call may be this worker's own
        while not (obeyed := await self._database.run(queries.is_obeyed, key)):
            if time.monotonic() > deadline:
                break
            await self._recorder.next_write(0.1)
        return obeyed

    async def _delete(self, request: web.Request) -> web.Response:
        record = await self._call(request)
        if record["state"] == "live":
            raise _error(web.HTTPConflict, request, "the call is live; delete it once it has ended")
        await self._database.run(queries.delete, record["key"])
        with suppress(StoreError):
            await self._database.run(queries.forget_deleted)
        return web.Response(status=204)

    async def _call(self, request: web.Request) -> Record:
        if not (found := await self._find(request.match_info["id"])):
            raise _unknown(request)
        return found[0]

    async def _find(self, name: str) -> tuple[Record, str] | None:
        found = await self._database.run(queries.find, name)
        if not found and await self._recorder.stored():  # it may have begun a moment ago
            found = await self._database.run(queries.find, name)
        return (
            found
            if found and (self._database.keeps_history or found[0]["state"] == "live")
            else None
        )


def _query(request: web.Request) -> dict[str, Any]:
    return {name: value for name, value in request.query.items() if value and name != "token"}


async def _body(request: web.Request) -> object:
    try:
        async with asyncio.timeout(RECEIVING_S):
            body = await request.clone(client_max_size=LONGEST_BODY).read()
        return json.loads(body) if body else {}
    except ValueError, RecursionError:
        raise _error(
            web.HTTPBadRequest, request, "the body is not JSON; see /openapi.json"
        ) from None


def _parse[Input: Settings](request: web.Request, kind: type[Input], given: object) -> Input:
    if not isinstance(given, dict):
        raise _error(
            web.HTTPBadRequest, request, "the body is not a JSON object; see /openapi.json"
        )
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        raise _error(web.HTTPBadRequest, request, describe(error)) from None


def _unknown(request: web.Request) -> web.HTTPException:
    message = "no call has this id; it may not have begun, or may have expired"
    return _error(web.HTTPNotFound, request, message)


def _error(kind: type[web.HTTPException], request: web.Request, message: str) -> web.HTTPException:
    event = error_event(request.match_info.get("id", request.path), message)
    return kind(text=json.dumps(event), content_type="application/json")
