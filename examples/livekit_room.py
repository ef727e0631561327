"""Judge everyone who speaks in a LiveKit room: python examples/livekit_room.py URL TOKEN"""

import asyncio
import sys

from livekit import rtc

import streamguard

RATE = 16_000


async def judge_track(pool: streamguard.Pool, track: rtc.Track, name: str) -> None:
    audio, stream = rtc.AudioStream(track, sample_rate=RATE, num_channels=1), pool.stream(RATE)

    async def report() -> None:
        async for verdict in stream:
            if verdict.alert:
                print(f"{name!r}: alert at {verdict.end_s} s")
        print(f"{name!r}: {stream.summary.label}")

    reporting = asyncio.create_task(report())
    try:
        async for event in audio:
            stream.push(bytes(event.frame.data))
    finally:
        stream.close()
        await reporting
        await audio.aclose()


async def main(url: str, token: str) -> None:
    async with streamguard.Pool(streamguard.load()) as pool, asyncio.TaskGroup() as tracks:
        room, left = rtc.Room(), asyncio.Event()
        room.on("disconnected", lambda reason: left.set())

        @room.on("track_subscribed")
        def on_track(track: rtc.Track, publication: object, who: rtc.RemoteParticipant) -> None:
            if track.kind == rtc.TrackKind.KIND_AUDIO:
                tracks.create_task(judge_track(pool, track, who.identity))

        await room.connect(url, token)
        await left.wait()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
