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
        await asyncio.shield(asyncio.gather(reporting, audio.aclose()))


async def judge_room(pool: streamguard.Pool, room: rtc.Room) -> None:
    """Until the room is left. LiveKit does not end a track's audio, so its events must."""
    judges: dict[tuple[str, str], asyncio.Task[None]] = {}
    left = asyncio.Event()

    def end(identity: str | None = None, sid: str | None = None) -> None:
        for key in [key for key in judges if identity in (None, key[0]) and sid in (None, key[1])]:
            judges.pop(key).cancel()

    def begin(track: rtc.Track, publication: rtc.TrackPublication, who: rtc.Participant) -> None:
        if track.kind == rtc.TrackKind.KIND_AUDIO:
            end(who.identity, publication.sid)
            judging = judge_track(pool, track, who.identity)
            judges[who.identity, publication.sid] = tasks.create_task(judging)

    async with asyncio.TaskGroup() as tasks:
        room.on("track_subscribed", begin)
        room.on(
            "track_unsubscribed", lambda track, published, who: end(who.identity, published.sid)
        )
        room.on("participant_disconnected", lambda who: end(who.identity))
        room.on("disconnected", lambda reason: left.set())
        await left.wait()
        end()


async def main(url: str, token: str) -> None:
    async with streamguard.Pool(streamguard.load()) as pool:
        room = rtc.Room()
        await asyncio.gather(judge_room(pool, room), room.connect(url, token))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
