"""Recordings as people really have them, written by an independent encoder."""

import csv
import gc
import socket
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest
import soundfile

import streamguard
from helpers import GENUINE, ROOT, assert_same_verdicts, require, run_stream
from streamguard.audio.files import AudioFile
from streamguard.recordings.scan import scan_together

FORMATS = ROOT.parent / "shared/formats"


def ffmpeg(path, options="", source=GENUINE):
    words = [require("ffmpeg"), "-v", "error", "-i", source, *options.split(), f"file:{path}"]
    subprocess.run(words, check=True)
    return path


def scanned(detector, path, **selection):
    scan = detector.scan(path, **selection)
    return list(scan), scan


def decoded(path):
    file = AudioFile(path)
    return np.concatenate([piece.samples[: file.channels] for piece in file.pieces()], axis=1), file


@pytest.mark.parametrize(
    "name, options",
    [
        ("Ünïcode name: 1.WAV", ""),
        ("24.wav", "-c:a pcm_s24le"),
        ("32.wav", "-c:a pcm_s32le"),
        ("64.wav", "-c:a pcm_f64le"),
        ("rf64.wav", "-rf64 always"),
        ("stereo.wav", "-af pan=stereo|c0=c0|c1=c0"),
        ("a.aiff", ""),
        ("a.w64", ""),
        ("a.caf", ""),
        ("alac.m4a", "-c:a alac"),
        ("a.SLN16", "-f s16le"),
    ],
)
def test_every_lossless_form_gives_the_same_verdicts(detector, tmp_path, name, options):
    verdicts, scan = scanned(detector, ffmpeg(tmp_path / name, options))
    assert_same_verdicts(verdicts, list(detector.scan(GENUINE)), 1e-5)
    assert (scan.summaries[0].duration_s, scan.damage) == (5.3, None)


@pytest.mark.parametrize(
    "name, options",
    [
        ("ulaw.wav", "-ar 8000 -c:a pcm_mulaw"),
        ("alaw.wav", "-ar 8000 -c:a pcm_alaw"),
        ("adpcm.wav", "-c:a adpcm_ms"),
        ("gsm.wav", "-ar 8000 -c:a libgsm_ms"),
        ("a.mp3", "-ar 44100 -ac 2"),
        ("a.ogg", ""),
        ("a.opus", "-ac 2"),
        ("a.m4a", ""),
        ("a.webm", ""),
        ("video.mp4", "-f lavfi -i color=size=32x32 -shortest"),
        ("a.ulaw", "-ar 8000 -f mulaw"),
        ("a.alaw", "-ar 8000 -f alaw"),
        ("a.sln", "-ar 8000 -f s16le"),
        ("a.gsm", "-ar 8000"),
        ("a.g722", ""),
    ],
)
def test_lossy_forms_are_heard_whole_and_not_accused(detector, tmp_path, name, options):
    scan = scanned(detector, ffmpeg(tmp_path / name, options))[1]
    (summary,) = scan.summaries
    assert summary.duration_s == pytest.approx(5.3, abs=0.15)
    assert (summary.heard_fraction, scan.damage) == (1, None)
    assert summary.speech_s > 4 and summary.label != "spoof"


def test_amr_opens(tmp_path):
    frame = b"\x3c" + bytes(31)  # 20 ms at 12.2 kbit/s
    (tmp_path / "a.amr").write_bytes(b"#!AMR\n" + 100 * frame)
    samples, file = decoded(tmp_path / "a.amr")
    assert (samples.shape, file.sample_rate) == ((1, 16_000), 8000)


@pytest.mark.parametrize("encoding", ["mulaw", "alaw"])
def test_g711_agrees_with_ffmpeg(tmp_path, encoding):
    (path := tmp_path / f"all.{encoding[-4:]}").write_bytes(bytes(range(256)))
    assert np.array_equal(
        streamguard.decode(bytes(range(256)), encoding), decoded(path)[0][0] * 32768
    )


@pytest.mark.parametrize("size", [b"\0\0\0\0", b"\xff\xff\xff\xff"])
def test_a_wav_whose_header_was_never_finalised(detector, genuine, tmp_path, size):
    soundfile.write(path := tmp_path / "a.wav", genuine, 16_000)
    data = path.read_bytes()
    path.write_bytes(data[:4] + size + data[8:40] + size + data[44:])
    verdicts, scan = scanned(detector, path)
    assert_same_verdicts(verdicts, list(detector.scan(GENUINE)), 0.01)
    assert scan.damage is None


def test_an_mp3_whose_last_frame_is_broken(detector, tmp_path):
    clean = ffmpeg(tmp_path / "clean.mp3", "-write_xing 0")
    (tmp_path / "broken.mp3").write_bytes(clean.read_bytes() + b"\x00recorder's trailer" * 8)
    verdicts, scan = scanned(detector, tmp_path / "broken.mp3")
    assert_same_verdicts(verdicts, list(detector.scan(clean)))
    assert (scan.summaries[0].heard_fraction, scan.damage) == (1, None)


@pytest.mark.parametrize("kept_end", [0, 30_000])
def test_a_damaged_file_is_scored_as_far_as_it_goes(detector, tmp_path, kept_end):
    data = GENUINE.read_bytes()
    (tmp_path / "a.flac").write_bytes(data[:40_000] + data[len(data) - kept_end :])
    scan = scanned(detector, tmp_path / "a.flac")[1]
    (summary,) = scan.summaries
    assert "s of audio are missing or damaged" in scan.damage
    assert summary.duration_s == pytest.approx(5.3, abs=0.01)
    assert 0.3 < summary.heard_fraction < 0.9
    assert summary.label == "uncertain"


def test_joined_recordings_may_change_rate(tmp_path):
    forms = {"a.mp3": "-ar 44100", "b.mp3": "-ar 16000 -ac 2"}
    parts = [ffmpeg(tmp_path / n, f"{o} -write_xing 0 -id3v2_version 0") for n, o in forms.items()]
    (tmp_path / "joined.mp3").write_bytes(b"".join(part.read_bytes() for part in parts))
    samples, file = decoded(tmp_path / "joined.mp3")
    assert samples.shape[1] / file.sample_rate == pytest.approx(10.7, abs=0.2)


def test_channels_are_scored_separately_or_as_asked(detector, genuine, synthetic, tmp_path):
    channels = np.stack([genuine, synthetic[: genuine.size], genuine], axis=1)
    soundfile.write(path := tmp_path / "call.wav", channels, 16_000, "FLOAT")
    verdicts, scan = scanned(detector, path)
    assert [(s.channel, s.label) for s in scan.summaries] == [(0, "genuine"), (1, "spoof")]
    assert_same_verdicts(verdicts[1::2], run_stream(detector, [channels[:, 1]])[0])
    assert_same_verdicts(scanned(detector, path, channels=[1])[0], verdicts[1::2])
    mixed = run_stream(detector, [channels.mean(axis=1)])[0]
    assert_same_verdicts(scanned(detector, path, channels="mix")[0], mixed)
    with pytest.raises(streamguard.AudioError, match="no channel 3; choose from 0 to 2"):
        scanned(detector, path, channels=[3])


def test_channels_that_differ_only_late_are_both_scored(detector, genuine, synthetic, tmp_path):
    shared = np.tile(genuine, 3)
    channels = np.stack([np.r_[shared, genuine], np.r_[shared, synthetic[: genuine.size]]], axis=1)
    soundfile.write(tmp_path / "call.wav", channels, 16_000)
    assert len(scanned(detector, tmp_path / "call.wav")[1].summaries) == 2


def test_a_time_range_keeps_the_files_clock(detector, genuine):
    verdicts, scan = scanned(detector, GENUINE, start_s=1.25, end_s=4)
    expected = run_stream(detector, [genuine[20_000:64_000]])[0]
    assert [(v.end_s - 1.25, v.spoof_score) for v in verdicts] == [
        (v.end_s, pytest.approx(v.spoof_score, abs=1e-3)) for v in expected
    ]
    assert (scan.segments[0].start_s, scan.segments[-1].end_s) == (1.25, 4)
    with pytest.raises(streamguard.AudioError, match=r"ends at 0:05\.3"):
        scanned(detector, GENUINE, start_s=60)


def test_a_playlist_cannot_open_a_socket(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.mp3"
        playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}\n#EXT-X-ENDLIST\n"
        (tmp_path / "list.m3u8").write_text(playlist)
        with pytest.raises(streamguard.AudioError):
            AudioFile(tmp_path / "list.m3u8")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def public_samples():
    if not FORMATS.is_dir():
        return []
    with (FORMATS / "expected.tsv").open() as table:
        return list(csv.DictReader(table, delimiter="\t"))


if samples := public_samples():  # they are not ours to ship, so only some machines have them

    @pytest.mark.parametrize("row", samples, ids=lambda row: row["file"])
    def test_public_samples_have_the_right_length(row):
        audio, file = decoded(FORMATS / row["file"])
        assert (file.sample_rate, file.channels) == (int(row["sample_rate"]), int(row["channels"]))
        # The listed lengths of MP3 and ADPCM files are estimates from their bit rates.
        seconds = pytest.approx(
            float(row["seconds"]), abs=0.07, rel=0.015 * ("adpcm" in row["codec"])
        )
        assert audio.shape[1] / file.sample_rate == seconds
        assert file.damage is None


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_a_finished_scan_leaves_nothing_large_to_the_garbage_collector(detector):
    def scanned():
        list(scan_together([scan := detector.scan(GENUINE)]))
        return weakref.ref(scan), set(Path("/proc/self/task").iterdir())

    gc.disable()
    try:
        (_, before), (scan, after) = scanned(), scanned()
        assert scan() is None and after <= before
    finally:
        gc.enable()


def test_decoding_leaves_no_filter_graph_to_the_garbage_collector():
    gc.collect()
    gc.disable()
    try:
        decoded(GENUINE)
        assert not [each for each in gc.get_objects() if type(each).__module__ == "av.filter.graph"]
    finally:
        gc.enable()


@pytest.mark.parametrize("coding", ["u8", "s16le", "s32le", "s64le", "f32le", "f64le"])
def test_samples_of_every_type_have_the_right_values(tmp_path, genuine, coding):
    samples = decoded(ffmpeg(tmp_path / "a.wav", f"-c:a pcm_{coding}"))[0]
    assert np.abs(samples[0] - genuine).max() < (1 / 127 if coding == "u8" else 1e-6)


def test_tags_need_not_be_utf8(tmp_path):
    path = ffmpeg(tmp_path / "a.wav", "-metadata title=cafX")
    path.write_bytes(path.read_bytes().replace(b"cafX", b"caf\xe9"))
    assert decoded(path)[0].shape == (1, 84_800)
