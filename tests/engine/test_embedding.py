import asyncio
import threading
import time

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
from streamguard.engine.windows import WindowScorer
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
    monkeypatch.setattr(pool_module, "SMALLEST_SHARE_S", 0)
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
    stuck, release, score = threading.Event(), threading.Event(), pool_module.step

    def slow(work):
        stuck.set()
        assert release.wait(30)
        return score(work)

    monkeypatch.setattr(pool_module, "step", slow)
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
    assert (stream.summary.label, stream.summary.loss_cause) == ("uncertain", pool_module.DROPPED)


def test_a_stream_is_stepped_only_when_it_can_give_a_verdict(detector, genuine, monkeypatch):
    fed, score = [], pool_module.step
    monkeypatch.setattr(pool_module, "step", lambda feeds: fed.extend(feeds) or score(feeds))

    async def job(pool):
        short, whole = pool.stream(), pool.stream()
        short.push(genuine[:7999])
        whole.push(genuine[:8000])
        await anext(aiter(whole))
        assert len(fed) == 1
        short.push(genuine[7999:8000])
        return await anext(aiter(short))

    assert in_pool(detector, job).end_s == 0.5


@pytest.mark.parametrize("streams, audio_s, step_s", [(1, 40, 0.1), (20, 0.5, 0.6)])
def test_only_live_audio_overloads_the_pool(detector, monkeypatch, streams, audio_s, step_s):
    """Either way the worker never rests, but one hasty sender leaves time for new calls."""
    score = pool_module.step
    monkeypatch.setattr(pool_module, "step", lambda feeds: time.sleep(step_s) or score(feeds))
    monkeypatch.setattr(pool_module, "LOAD_MEMORY_S", 0.1)

    async def job(pool):
        opened = [pool.stream() for _ in range(streams)]
        for stream in opened:
            stream.skip(round(16_000 * audio_s), lost=False)
        seen = set()
        async for verdict in opened[0]:
            seen.add(pool.overloaded)
            if verdict.end_s == audio_s:
                return True in seen

    assert in_pool(detector, job) == (streams > 1)


@pytest.mark.parametrize("threads, room", [(1, 8), (4, 16)])
def test_a_rush_of_streams_overloads_the_pool_before_any_is_scored(
    detector, monkeypatch, threads, room
):
    monkeypatch.setattr(type(detector), "stream_cost", 0.099)
    monkeypatch.setattr(pool_module, "LOAD_MEMORY_S", 1e9)

    async def rush():
        async with streamguard.Pool(detector, threads) as pool:
            opened = []
            while not pool.overloaded:
                opened.append(pool.stream())
                opened[-1].skip(8000, lost=False)
            await anext(aiter(opened[-1]))
            return len(opened), pool.overloaded

    assert asyncio.run(rush()) == (room, True)


def test_a_failure_reaches_its_own_reader_and_ends_no_other_call(detector, genuine, monkeypatch):
    advance = WindowScorer.advance

    def failing_on_loud_audio(scorer, streams):
        scores = advance(scorer, streams)  # so that every window in the batch has moved
        if any(block.samples.max() > 10 for _, blocks in streams for block in blocks):
            raise ZeroDivisionError
        return scores

    async def job(pool):
        bad, good = pool.stream(), pool.stream()
        bad.push(np.r_[genuine[:32_000], genuine * 1000])
        good.push(genuine)
        with pytest.raises(ZeroDivisionError):
            [verdict async for verdict in bad]
        return await drained(good), bad.summary

    monkeypatch.setattr(WindowScorer, "advance", failing_on_loud_audio)
    verdicts, summary = in_pool(detector, job)
    assert_same_verdicts(verdicts, run_stream(detector, [genuine])[0])
    assert (summary.label, summary.loss_cause) == ("uncertain", "scoring failed")


@pytest.mark.parametrize("kind", [bytearray, memoryview])
def test_the_pool_takes_any_kind_of_bytes(detector, genuine, kind):
    samples = (genuine[:32_000] * 32768).astype("<i2")

    async def job(pool):
        (stream := pool.stream()).push(kind(samples.tobytes()))
        return await drained(stream)

    assert_same_verdicts(in_pool(detector, job), run_stream(detector, [samples])[0])


def test_causes_of_loss_reach_a_pooled_summary(detector, genuine):
    async def job(pool):
        lossy, silent, cut = streams = [pool.stream() for _ in range(3)]
        lossy.skip(8000, cause="an unknown codec")
        silent.skip(8000, lost=False)
        for stream in streams:
            stream.push(genuine)
        cut.close(cause="the server stopped")
        for stream in streams:
            await drained(stream)
        return [(stream.summary.label, stream.summary.loss_cause) for stream in streams]

    assert in_pool(detector, job) == [
        ("uncertain", "an unknown codec"),
        ("genuine", None),
        ("uncertain", "the server stopped"),
    ]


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
