import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile
import torch

import streamguard
from helpers import GENUINE, ROOT, SYNTHETIC, assert_same_verdicts, packets, read, run_stream


@pytest.mark.parametrize("rate", [16_000, 44_100, 48_000])
def test_the_shipped_model_tells_the_examples_apart(detector, rate):
    real, fake = (
        run_stream(detector, [read(path, rate)], rate)[1] for path in (GENUINE, SYNTHETIC)
    )
    assert real.spoof_score < 0 and real.alerts == 0
    assert fake.label == "spoof"


@pytest.mark.parametrize("path, label", [(GENUINE, "genuine"), (SYNTHETIC, "spoof")])
def test_verdicts_come_early_and_agree_with_the_summary(detector, path, label):
    verdicts, summary = run_stream(detector, [read(path)])
    assert verdicts[-1].label == summary.label == label
    assert summary.alerts == sum(verdict.alert for verdict in verdicts) == (label == "spoof")
    assert next(v.end_s for v in verdicts if v.spoof_score is not None) <= 2
    assert summary.spoof_probability == pytest.approx(1 / (1 + np.exp(-summary.spoof_score)))


@pytest.mark.parametrize(
    "rate, seed", [(8000, 0), (8000, 1), (16_000, 2), (11_025, 3), (48_000, 4)]
)
def test_scan_and_push_agree_in_packets_of_any_size(detector, tmp_path, rate, seed):
    samples = (read(GENUINE, rate) * 32768).astype(np.int16)
    soundfile.write(tmp_path / "clip.wav", samples, rate)
    verdicts, summary = run_stream(detector, packets(samples, seed), rate)
    scan = detector.scan(tmp_path / "clip.wav")
    assert_same_verdicts(verdicts, list(scan))
    assert summary.spoof_score == pytest.approx(scan.summaries[0].spoof_score, abs=1e-3)


def test_tfparn_streams_too(genuine):
    tfparn = streamguard.load("tfparn", "cpu")
    whole = run_stream(tfparn, [genuine[:40_000]])[0]
    assert whole[-1].spoof_score is not None
    assert_same_verdicts(run_stream(tfparn, packets(genuine[:40_000] / 10, 0))[0], whole, 0.1)


def test_a_long_packet_gives_what_short_ones_do(detector, genuine):
    long = np.tile(genuine, 7)
    assert_same_verdicts(run_stream(detector, [long])[0], run_stream(detector, packets(long, 0))[0])


def test_a_caller_may_reuse_its_buffer(detector, genuine):
    def refilled(buffer):
        for packet in genuine.reshape(-1, 320):
            buffer[:] = packet
            yield buffer

    reused = run_stream(detector, refilled(np.empty(320, np.float32)))[0]
    assert_same_verdicts(reused, run_stream(detector, [genuine])[0])


def test_batched_streams_do_not_affect_each_other(detector, genuine, synthetic):
    clips = [genuine, synthetic, np.zeros(30_000, np.float32), genuine[20_000:]]
    streams = [detector.stream() for _ in clips]
    verdicts = {stream: [] for stream in streams}
    for parts in zip(*(np.array_split(clip, 7) for clip in clips), strict=True):
        for stream, new in detector.push(dict(zip(streams, parts, strict=True))).items():
            verdicts[stream] += new
    for stream, clip in zip(streams, clips, strict=True):
        assert_same_verdicts(verdicts[stream] + stream.finish(), run_stream(detector, [clip])[0])


def test_a_batch_with_a_finished_stream_feeds_none(detector, genuine):
    live, finished = detector.stream(), detector.stream()
    finished.finish()
    with pytest.raises(streamguard.StreamguardError, match="finished"):
        detector.push({live: genuine, finished: genuine})
    assert live.summary.duration_s == 0


def test_threads_can_share_a_detector(detector, genuine, synthetic):
    def verdicts(clip):
        return run_stream(detector, packets(clip, 0))[0]

    clips = [genuine, synthetic] * 2
    with ThreadPoolExecutor(4) as pool:
        for threaded, clip in zip(list(pool.map(verdicts, clips)), clips, strict=True):
            assert_same_verdicts(threaded, verdicts(clip))


@pytest.mark.parametrize("gain", [1e-3, 10, 32768])
def test_level_does_not_move_the_score(detector, genuine, gain):
    scaled = run_stream(detector, [gain * genuine])[0]
    assert_same_verdicts(scaled, run_stream(detector, [genuine])[0], 0.1)


def test_a_quiet_16_bit_copy_scores_alike(detector, genuine, synthetic):
    for clip in (genuine, synthetic):
        loud, quiet = ((clip * scale).round().astype(np.int16) for scale in (30_000, 3000))
        scores = [run_stream(detector, [copy])[1].spoof_score for copy in (loud, quiet)]
        assert abs(scores[0] - scores[1]) < 0.5


def test_a_change_of_voice_raises_an_alert(detector, genuine, synthetic):
    verdicts, summary = run_stream(detector, [genuine] * 4 + [synthetic] * 3)
    (alert,) = [verdict for verdict in verdicts if verdict.alert]
    assert 0 < alert.end_s - 4 * genuine.size / 16_000 < 10
    assert summary.label == "spoof"


def test_the_tail_is_scored(detector, genuine):
    stream = detector.stream()
    before = stream.push(genuine[:39_200])
    (tail,) = stream.finish()
    assert [verdict.end_s for verdict in [*before, tail]] == [0.5, 1, 1.5, 2, 2.45]
    assert tail.spoof_score != before[-1].spoof_score
    assert stream.summary.duration_s == 2.45
    assert stream.finish() == []
    with pytest.raises(streamguard.StreamguardError, match="finished"):
        stream.push(genuine)


def test_an_empty_stream_has_a_summary(detector):
    verdicts, summary = run_stream(detector, [], 8000)
    assert (verdicts, summary.label, summary.duration_s) == ([], "no_speech", 0)


def test_lost_audio_moves_the_clock_and_is_counted(detector, genuine):
    stream = detector.stream()
    verdicts = stream.push(genuine[:48_000]) + stream.skip(16_000)
    assert (verdicts[-1].end_s, stream.summary.heard_fraction) == (4, 0.75)


@pytest.mark.parametrize(
    "packet, message",
    [
        (np.array([0, np.nan]), "nan"),
        (np.array([-np.inf, 0], np.float32), "-inf"),
        (np.array([1e30]), r"1e\+30"),
        (np.zeros((100, 2), np.float32), r"shape \(100, 2\)"),
        (np.zeros(100, np.uint8), "uint8"),
        (b"\0\0", "bytes"),
    ],
)
def test_a_bad_packet_is_refused_and_does_no_harm(detector, genuine, packet, message):
    stream = detector.stream()
    verdicts = stream.push(genuine[:20_000])
    with pytest.raises(streamguard.AudioError, match=message):
        stream.push(packet)
    verdicts += stream.push(genuine[20_000:]) + stream.finish()
    assert_same_verdicts(verdicts, run_stream(detector, [genuine])[0])


@pytest.mark.parametrize("rate", [0, 16, -8000, 8000.5, "8000", None, float("nan"), 10**9])
def test_a_wrong_rate_is_named(detector, rate):
    with pytest.raises(streamguard.AudioError, match=f"sample rate {rate!r}"):
        detector.stream(rate)


@pytest.mark.parametrize("spoof_at", [0, float("nan"), float("inf")])
def test_a_wrong_threshold_is_named(spoof_at):
    with pytest.raises(streamguard.ModelError, match=f"threshold {spoof_at} is not"):
        streamguard.load(spoof_at=spoof_at)


def test_loading_leaves_the_process_as_it_was():
    threads, seed = torch.get_num_threads(), torch.get_rng_state()
    streamguard.load()
    assert torch.get_num_threads() == threads
    assert torch.equal(torch.get_rng_state(), seed)
    assert "silero_vad" not in sys.modules


@pytest.mark.parametrize(
    "name", ["scan_file.py", "live_stream.py", "async_calls.py", "pipecat_pipeline.py"]
)
def test_the_example_programs_run(name):
    output = subprocess.check_output([sys.executable, ROOT / "examples" / name], text=True)
    assert ": spoof\n" in output
