"""Recordings in which a fake could pass unheard."""

import gc
import os
import subprocess
import threading
import wave
from pathlib import Path

import numpy as np
import pytest
import soundfile

import streamguard
from helpers import GENUINE, SYNTHETIC, require
from streamguard.audio.files import AudioFile
from streamguard.audio.folders import find_all
from streamguard.audio.recording import open_recording

REAL_S, FAKE_S = 5.3, 2 * soundfile.info(SYNTHETIC).duration
REAL, FAKE = ("-i", GENUINE), ("-stream_loop", 1, "-i", SYNTHETIC)
BARE_MP3 = "-ar 44100 -b:a 192k -write_xing 0 -id3v2_version 0 -f mp3"


def ffmpeg(inputs, options, path="-"):
    words = [require("ffmpeg"), "-v", "fatal", *map(str, inputs), *options.split(), path]
    return subprocess.check_output(words, stdin=subprocess.DEVNULL)


def scanned(detector, path, **selection):
    list(scan := detector.scan(path, **selection))
    return scan


def labels(scan):
    return [(summary.channel, summary.label) for summary in scan.summaries]


def lengths(path, content=None):
    """Of each track, in seconds, none of which may be lost."""
    found = []
    for track in open_recording(str(path), content).tracks:
        pieces = list(track.pieces())
        assert not any(piece.loss_cause for piece in pieces)
        found.append(sum(piece.samples.shape[1] for piece in pieces) / track.sample_rate)
    return found


def piped(path):
    """A named pipe that gives the file's bytes once."""
    os.mkfifo(pipe := path.with_name("pipe"))
    threading.Thread(target=pipe.write_bytes, args=[path.read_bytes()], daemon=True).start()
    return pipe


def test_each_sound_track_is_scored_at_its_own_rate(detector, tmp_path):
    ffmpeg(REAL + FAKE, "-map 0 -map 1 -c:a flac -ar:a:1 44100", path := tmp_path / "two.mka")
    verdicts = list(scan := detector.scan(path))
    assert labels(scan) == [(0, "genuine"), (1, "spoof")]
    assert [s.duration_s for s in scan.summaries] == pytest.approx([REAL_S, FAKE_S], abs=0.01)
    assert sum(verdict.channel == 0 for verdict in verdicts) == 11
    assert labels(scanned(detector, path, channels=[1])) == [(1, "spoof")]
    assert lengths("upload", path.read_bytes()) == lengths(path)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_second_track_on_a_pipe_is_counted_as_lost(detector, tmp_path):
    ffmpeg(REAL + FAKE, "-map 0 -map 1 -c:a flac", path := tmp_path / "two.mka")
    scan = scanned(detector, piped(path))
    assert labels(scan) == [(0, "uncertain")]
    assert scan.damage == "a sound track could not be read; scan it as a file"


@pytest.mark.parametrize(
    "second", ["-ar 16000", "-ar 44100", "-ar 16000 -ac 2", "-c:a libopus", "-c:a flac"]
)
def test_every_link_of_a_chained_ogg_is_heard(detector, tmp_path, second):
    chain = ffmpeg(REAL, "-ar 16000 -f ogg") + ffmpeg(FAKE, f"{second} -f ogg")
    (path := tmp_path / "a, b: c.ogg").write_bytes(chain)
    assert lengths(path) == lengths("upload", chain) == [pytest.approx(REAL_S + FAKE_S, abs=0.1)]
    assert labels(scanned(detector, path)) == [(0, "spoof")]


def test_streams_that_play_together_in_an_ogg_are_no_chain(tmp_path):
    ffmpeg(REAL + FAKE, "-map 0 -map 1", path := tmp_path / "two.ogg")
    assert lengths(path) == pytest.approx([REAL_S, FAKE_S], abs=0.1)


def test_a_channel_that_begins_part_way_is_scored_alone(detector, tmp_path):
    join = "[0]apad[left];[left][1]join=channel_layout=stereo,atrim=end=10"
    stereo = ffmpeg(("-stream_loop", 1, *REAL, *FAKE), f"-filter_complex {join} {BARE_MP3}")
    (path := tmp_path / "a.mp3").write_bytes(ffmpeg(REAL, BARE_MP3) + stereo)
    scan = scanned(detector, path)
    assert labels(scan) == [(0, "genuine"), (1, "spoof")]
    (fake,) = [part for part in scan.segments if part.label == "spoof"]
    assert (fake.start_s, fake.end_s) == pytest.approx((REAL_S, REAL_S + 10), abs=0.3)
    assert labels(scanned(detector, path, channels=[1])) == [(1, "spoof")]


def killed_recorder(path, samples, claimed):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        file.writeframes(samples[:claimed].tobytes())
    path.write_bytes(path.read_bytes() + samples[claimed:].tobytes())
    return path


@pytest.mark.parametrize("claimed", [320, 84_800])
def test_a_wav_is_read_past_a_stale_header(detector, genuine, synthetic, tmp_path, claimed):
    samples = (np.r_[genuine, synthetic, synthetic] * 30_000).astype("<i2")
    path = killed_recorder(tmp_path / "a.wav", samples, claimed)
    assert lengths(path) == lengths("upload", path.read_bytes()) == [samples.size / 16_000]
    assert labels(scanned(detector, path)) == [(0, "spoof")]
    if hasattr(os, "mkfifo"):
        assert lengths(piped(path)) == [samples.size / 16_000]


@pytest.mark.parametrize(
    "trailer", [b"LIST\0\4\0\0" + b"x" * 1024, b"ID3\4" + b"x" * 5000, b"TAG" + b" " * 125]
)
def test_tags_after_the_samples_are_not_sound(genuine, tmp_path, trailer):
    soundfile.write(path := tmp_path / "a.wav", genuine, 16_000, "FLOAT")
    path.write_bytes(path.read_bytes() + trailer)
    assert lengths(path) == [REAL_S]


@pytest.mark.parametrize("extension", ["wav", "aiff", "caf", "w64", "m4a", "wma", "flac", "webm"])
def test_files_joined_end_to_end_are_all_heard(tmp_path, extension):
    ffmpeg(REAL, "", first := tmp_path / f"first.{extension}")
    ffmpeg(FAKE, "-ar 16000", second := tmp_path / f"second.{extension}")
    assert lengths(first) == [pytest.approx(REAL_S, abs=0.1)]
    first.write_bytes(first.read_bytes() + second.read_bytes())
    assert lengths(first) == [pytest.approx(REAL_S + FAKE_S, abs=0.2)]


@pytest.mark.parametrize("extension", ["aiff", "caf", "w64"])
def test_another_file_that_outlasts_its_header_is_not_cleared(
    detector, genuine, synthetic, tmp_path, extension
):
    soundfile.write(path := tmp_path / f"a.{extension}", genuine, 16_000)
    path.write_bytes(path.read_bytes() + (synthetic * 30_000).astype(">i2").tobytes())
    (summary,) = scanned(detector, path).summaries
    assert (summary.label, summary.loss_cause) == ("uncertain", "the file's header is stale")


@pytest.mark.parametrize("extension", ["ul", "al", "vox"])
def test_what_a_pbx_writes_is_read_as_sox_reads_it(tmp_path, extension):
    sox, path = [require("sox"), "-V1"], tmp_path / f"pbx.{extension}"
    subprocess.run([*sox, SYNTHETIC, "-r", "8000", path], check=True)
    subprocess.run(
        [*sox, "-r", "8000", path, "-e", "signed", "-b", "16", tmp_path / "a.wav"], check=True
    )
    file, expected = AudioFile(path), soundfile.read(tmp_path / "a.wav")[0]
    samples = np.concatenate([piece.samples[0] for piece in file.pieces()])
    assert (file.sample_rate, samples.size) == (8000, expected.size)
    assert np.abs(samples - expected).max() < 0.002


def test_a_rate_is_never_guessed(genuine, tmp_path):
    (tmp_path / "a.sw").write_bytes((genuine * 30_000).astype("<i2").tobytes())
    with pytest.raises(streamguard.AudioError, match="--rate"):
        open_recording(str(tmp_path / "a.sw"))


def test_a_folder_gives_whatever_decodes(tmp_path):
    formats = {"a.ts": "mpegts", "b.flv": "flv", "c.ac3": "ac3", "d.mp4a": "mp4", "e.dat": "adts"}
    for name, container in formats.items():
        ffmpeg(REAL, f"-ar 44100 -f {container}", tmp_path / name)
    (tmp_path / "f.bin").write_bytes(np.random.default_rng(0).bytes(50_000))
    left_out = []
    sources, _ = find_all([str(tmp_path)], left_out.append)
    assert (sources, left_out) == ([str(tmp_path / n) for n in formats], [str(tmp_path / "f.bin")])


@pytest.mark.parametrize("mark", [b"", b"ID3\4\0\0\0\0\0\0"], ids=["plain", "behind a tag"])
@pytest.mark.parametrize(
    "name, text",
    [
        ("list.wav", "ffconcat version 1.0\nfile part.ts\n"),
        ("endless.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:6\n#EXTINF:6,\npart.ts\n"),
    ],
)
def test_a_list_of_files_is_refused(tmp_path, name, text, mark):
    ffmpeg(REAL, "-c:a aac", tmp_path / "part.ts")
    (tmp_path / name).write_bytes(mark + text.encode())
    with pytest.raises(streamguard.AudioError, match="not readable" if mark else "list of other"):
        open_recording(str(tmp_path / name))


@pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="counts open files in /proc")
def test_files_that_are_never_read_are_closed_at_once(detector):
    gc.disable()
    try:
        before = len(list(Path("/proc/self/fd").iterdir()))
        for _ in range(5):
            open_recording(str(GENUINE))
            with pytest.raises(streamguard.AudioError):
                list(detector.scan(GENUINE, channels=[3]))
        assert len(list(Path("/proc/self/fd").iterdir())) <= before
    finally:
        gc.enable()
