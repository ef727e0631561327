import asyncio
from types import SimpleNamespace

import pytest
from livekit import rtc

import streamguard
from livekit_room import judge_room

WHO, PUBLICATION = SimpleNamespace(identity="caller"), SimpleNamespace(sid="TR_1")
ENDINGS = {
    "track_unsubscribed": (None, PUBLICATION, WHO),
    "participant_disconnected": (WHO,),
    "disconnected": (None,),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_track_gets_its_summary_however_it_ends(detector, capsys, ending):
    """With a real track and room, whose events come from the test in place of a server."""

    async def run():
        async with streamguard.Pool(detector) as pool, asyncio.timeout(60):
            room, source = rtc.Room(), rtc.AudioSource(16_000, 1)
            judging = asyncio.create_task(judge_room(pool, room))
            await asyncio.sleep(0)
            track = rtc.LocalAudioTrack.create_audio_track("caller", source)
            room.emit("track_subscribed", track, PUBLICATION, WHO)
            await source.capture_frame(rtc.AudioFrame(bytes(6400), 16_000, 1, 3200))
            await source.wait_for_playout()
            room.emit(ending, *ENDINGS[ending])
            while not (printed := capsys.readouterr().out):
                await asyncio.sleep(0.02)
            room.emit("disconnected", None)
            await judging
            await source.aclose()
            return printed

    assert asyncio.run(run()) == "'caller': no_speech\n"
