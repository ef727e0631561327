"""Send each caller's voice to `streamguard serve`, for calls that pass `Stasis(streamguard)`.

ARI_PASSWORD=... python examples/asterisk_ari.py --by audiosocket --to 127.0.0.1:9092
"""

import argparse
import asyncio
import base64
import os
import sys
import uuid
from contextlib import suppress

import aiohttp

APP = "streamguard"
START_S = 5
TRANSPORTS = {
    "audiosocket": {"encapsulation": "audiosocket", "transport": "tcp", "format": "slin"},
    "rtp": {"encapsulation": "rtp", "transport": "udp", "format": "ulaw"},
    "websocket": {"encapsulation": "none", "transport": "websocket", "format": "ulaw"},
}


class Taps:
    """A tap is a snoop channel and a media channel in a bridge of their own."""

    def __init__(self, ari: aiohttp.ClientSession, media: dict[str, str]) -> None:
        self._ari = ari
        self._media = media
        # Both by the id of one of our own channels.
        self._started: dict[str, asyncio.Event] = {}
        self._ended: dict[str, asyncio.Event] = {}

    async def follow(self) -> None:
        events = self._ari.ws_connect("/ari/events", params={"app": APP})
        async with events as messages, asyncio.TaskGroup() as taps:
            print("Ready", flush=True)
            async for message in messages:
                event = message.json()
                channel = event.get("channel", {}).get("id")
                if event["type"] == "StasisStart" and channel in self._started:
                    self._started[channel].set()
                elif event["type"] == "StasisStart":
                    taps.create_task(self._tap(channel))
                elif event["type"] == "StasisEnd" and channel in self._ended:
                    self._ended[channel].set()
            for ended in self._ended.values():
                ended.set()

    async def _tap(self, caller: str) -> None:
        call_id = str(uuid.uuid4())
        snoop, bridge = f"snoop-{call_id}", f"bridge-{call_id}"
        ours, ended = (snoop, call_id), asyncio.Event()
        for channel in ours:
            self._started[channel], self._ended[channel] = asyncio.Event(), ended
        try:
            try:
                await self._post(f"channels/{caller}/variable", variable="GUARD_ID", value=call_id)
                # Only what the caller says: our own prompts may well be synthetic.
                await self._post(f"channels/{caller}/snoop/{snoop}", app=APP, spy="in")
            finally:
                await self._post(f"channels/{caller}/continue")
            media = self._media | {"app": APP, "channelId": call_id, "data": call_id}
            await self._post("channels/externalMedia", **media)
            await self._post(f"bridges/{bridge}", type="mixing")
            for channel in ours:
                await asyncio.wait_for(self._started[channel].wait(), START_S)
                await self._post(f"bridges/{bridge}/addChannel", channel=channel)
            await ended.wait()
        except (aiohttp.ClientError, TimeoutError) as error:
            why = str(error) or "the server cannot be reached"
            print(f"call {caller} is not screened: {why}", file=sys.stderr)
        finally:
            # Asterisk would keep the media channel, and the call would never get its summary.
            for part in (f"channels/{call_id}", f"channels/{snoop}", f"bridges/{bridge}"):
                with suppress(aiohttp.ClientError):
                    (await self._ari.delete(f"/ari/{part}")).release()
            for channel in ours:
                del self._started[channel], self._ended[channel]

    async def _post(self, path: str, **parameters: str) -> None:
        (await self._ari.post(f"/ari/{path}", params=parameters)).release()


async def main(given: argparse.Namespace) -> None:
    media = TRANSPORTS[given.by] | {"external_host": given.to}
    media["format"] = given.format or media["format"]
    login = base64.b64encode(f"{given.user}:{os.environ['ARI_PASSWORD']}".encode()).decode()
    async with aiohttp.ClientSession(
        given.ari, headers={"Authorization": f"Basic {login}"}, raise_for_status=True
    ) as ari:
        await Taps(ari, media).follow()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ari", default="http://127.0.0.1:8088")
    parser.add_argument("--user", default=APP)
    parser.add_argument("--by", choices=TRANSPORTS, default="audiosocket")
    parser.add_argument("--to", default="127.0.0.1:9092", help="HOST:PORT, or a WebSocket client")
    parser.add_argument("--format", help="an Asterisk format, such as slin16 or g722")
    with suppress(KeyboardInterrupt):
        asyncio.run(main(parser.parse_args()))
