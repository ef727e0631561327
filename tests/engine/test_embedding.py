import asyncio
import threading

import numpy as np
import pytest
from livekit import rtc
from pipecat.frames.frames import InputAudioRawFrame
from pipecat.tests.utils import run_test

import play_call
import streamguard
from helpers import GENUINE, assert_same_verdicts, packets, run_stream
from livekit_room import judge_track
from streamguard.engine import pool as pool_module
from streamguard.pipecat import StreamguardProcessor


def in_pool(detector, job):
    async def run():
        async with streamguard.Pool(detector, threads=2) as pool:
            return await job(pool)

    return asyncio.run(run())


async def drained(stream):
    stream.close()
    return [verdict async for verdict in stream]


def test_pooled_streams_match_plain_ones(detector, genuine, synthetic, monkeypatch):
    monkeypatch.setattr(pool_module, "SMALLEST_SHARE", 1)
    mulaw = b"".join(play_call.packets(GENUINE, "rtp"))
    clips = [genuine, np.tile(synthetic, 3)]

    async def job(pool):
        streams = [pool.stream(), pool.stream(), pool.stream(8000)]
        for seed, clip in enumerate(clips):
            for packet in packets(clip, seed):
                streams[seed].push(packet)
        streams[2].push(mulaw, "mulaw")
        return [(await drained(stream), stream.summary) for stream in streams]

    expected = [run_stream(detector, [clip]) for clip in clips]
    expected.append(run_stream(detector, [streamguard.decode(mulaw, "mulaw")], 8000))
    for (verdicts, summary), (wanted, total) in zip(in_pool(detector, job), expected, strict=True):
        assert_same_verdicts(verdicts, wanted)
        assert (summary.label, summary.duration_s) == (total.label, total.duration_s)


def test_the_loop_goes_on_while_the_worker_is_stuck_and_excess_is_dropped(
    detector, genuine, monkeypatch
):
    stuck, release, score = threading.Event(), threading.Event(), pool_module._score

    def slow(work):
        stuck.set()
        assert release.wait(30)
        return score(work)

    monkeypatch.setattr(pool_module, "_score", slow)
    monkeypatch.setattr(pool_module, "BACKLOG_S", 6)

    async def job(pool):
        stream = pool.stream()
        stream.push(genuine)
        await asyncio.to_thread(stuck.wait)
        for _ in range(2):
            stream.push(genuine)
        release.set()
        await drained(stream)
        return stream

    stream = in_pool(detector, job)
    assert (stream.dropped_s, stream.summary.duration_s) == (5.3, 15.9)
    assert stream.summary.label == "uncertain"


def test_a_failure_in_the_worker_reaches_the_reader(detector, genuine, monkeypatch):
    async def job(pool):
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(pool_module, "_score", lambda work: 1 / 0)
            await drained(pool.stream())
        (stream := pool.stream()).push(genuine)
        return await drained(stream)

    assert len(in_pool(detector, job)) == 11


def test_the_pipecat_processor_judges_and_passes_frames_on(detector, synthetic):
    samples, seen = (synthetic * 30_000).astype("<i2"), {}
    frames = [InputAudioRawFrame(part.tobytes(), 16_000, 1) for part in np.array_split(samples, 50)]

    async def job(pool):
        guard = StreamguardProcessor(pool)
        for name in ("on_verdict", "on_alert", "on_summary"):
            seen[name] = results = []
            guard.add_event_handler(name, lambda _, result, results=results: results.append(result))
        kinds = [InputAudioRawFrame] * 50
        return await run_test(
            guard, frames_to_send=frames, expected_down_frames=kinds, start_timeout=30
        )

    assert in_pool(detector, job)[0] == frames
    assert_same_verdicts(seen["on_verdict"], run_stream(detector, [samples])[0])
    assert [result.label for result in seen["on_alert"] + seen["on_summary"]] == ["spoof"] * 2


def test_the_livekit_example_judges_a_real_track(detector, synthetic, capsys):
    samples = (synthetic * 30_000).astype("<i2")

    async def job(pool):
        source = rtc.AudioSource(16_000, 1)
        track = rtc.LocalAudioTrack.create_audio_track("caller", source)
        judging = asyncio.create_task(judge_track(pool, track, "caller"))
        await source.capture_frame(rtc.AudioFrame(samples.tobytes(), 16_000, 1, samples.size))
        await source.wait_for_playout()
        judging.cancel()
        await asyncio.wait([judging])
        await source.aclose()

    in_pool(detector, job)
    assert capsys.readouterr().out.endswith("'caller': spoof\n")
