import csv
import io
import os
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter

import numpy as np
import pytest
import soundfile
from distributed import Client, LocalCluster

from helpers import COMMAND, GENUINE, SYNTHETIC, command, parse, run_stream
from streamguard.recordings.findings import Findings
from streamguard.recordings.formats import AudacityLabels, Csv, JsonLines, Table

HOSTILE = "=SUM(1,2) [red]\x1b[2J<b>é.flac"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(GENUINE, "real.flac")
    shutil.copy(SYNTHETIC, HOSTILE)
    return tmp_path


@pytest.fixture(scope="module")
def archive(tmp_path_factory, genuine):
    folder = tmp_path_factory.mktemp("archive")
    for number in range(120):
        soundfile.write(folder / f"{number:03}.wav", genuine[number * 100 :][:48_000], 16_000)
    return folder


@pytest.fixture(scope="module")
def archive_events(archive):
    return parse(command("scan", archive, "--json").stdout)


def assert_same_events(text, expected):
    actual = sorted(parse(text), key=lambda event: event["source"])
    assert actual == [pytest.approx(event, abs=1e-3) for event in expected]


def wait_for_results(process, path, count=8):
    while not path.exists() or path.read_text().count('"summary"') < count:
        assert process.poll() is None
        time.sleep(0.01)


def test_json_has_the_documented_fields(folder):
    result = command("scan", SYNTHETIC, "--json")
    events = {event["type"]: event for event in parse(result.stdout)}
    common = {
        "type",
        "source",
        "channel",
        "replay_score",
        "label",
        "spoof_score",
        "spoof_probability",
    }
    for kind in ("verdict", "alert", "segment"):
        assert events[kind].keys() == common | {"start_s", "end_s"}
    assert events["summary"].keys() == common | {
        "duration_s",
        "speech_s",
        "heard_fraction",
        "alerts",
    }
    assert (result.returncode, result.stderr, events["summary"]["source"]) == (
        0,
        "",
        str(SYNTHETIC),
    )


def test_the_table_keeps_names_as_text(folder):
    result = command("scan", ".", "--fail-on", "spoof")
    header, fake, real = result.stdout.splitlines()
    assert header.startswith("VERDICT") and real.startswith("genuine") and fake.startswith("spoof")
    assert fake.endswith(r"=SUM(1,2) [red]\x1b[2J<b>é.flac")
    assert result.returncode == 3


def test_csv_is_safe_in_a_spreadsheet(folder):
    command("scan", HOSTILE, "real.flac", "gone.wav", "--output", "out.csv")
    rows = list(csv.DictReader(io.StringIO((folder / "out.csv").read_text("utf-8-sig"))))
    assert [(row["source"][:5], row["label"]) for row in rows if row["type"] != "segment"] == [
        ("'=SUM", "spoof"),
        ("real.", "genuine"),
        ("gone.", ""),
    ]


def test_audacity_labels():
    output = command("scan", GENUINE, "--format", "audacity", "--start", "0:01").stdout
    assert output.startswith("1.000\t5.300\tgenuine ") and output.count("\n") == 1


def test_bad_files_get_one_line_each_and_stop_no_other(folder):
    (folder / "empty.wav").touch()
    (folder / "text.mp3").write_text("not audio")
    (folder / "._real.flac").write_text("a resource fork")
    (folder / "nothing").mkdir()
    soundfile.write("header.wav", np.zeros(0), 16_000)
    soundfile.write("nan.wav", np.full(100, np.nan), 16_000, "FLOAT")
    soundfile.write("slow.wav", np.zeros(100), 100)
    result = command("scan", ".", "gone.wav", "nothing", "real.flac", "--json")
    messages = {event["source"]: event["message"] for event in parse(result.stdout, "error")}
    causes = {"empty.wav": "0 bytes", "text.mp3": "not readable", "header.wav": "0 samples"}
    causes |= {"nan.wav": "nan", "slow.wav": "rate 100", "gone.wav": "No such", "nothing": "no rec"}
    assert messages.keys() == causes.keys()
    assert all(causes[name] in message and "; " in message for name, message in messages.items())
    assert len(result.stderr.splitlines()) == len(causes)
    assert (result.returncode, len(parse(result.stdout, "summary"))) == (1, 2)


@pytest.mark.parametrize(
    "options",
    [
        "--compute gpu",
        "--start soon",
        "--start 5 --end 2",
        "--resume",
        "--mix --channel 0",
        "--spoof-at 0",
    ],
)
def test_wrong_usage_exits_with_2(options):
    assert command("scan", GENUINE, *options.split()).returncode == 2


def test_a_folder_scan_goes_by_content_and_counts_what_it_leaves_out(folder):
    shutil.copy(GENUINE, "no extension")
    for name in ("notes.txt", "notes.doc"):
        (folder / name).write_text("Rang twice.")
    result = command("scan", ".", "--output", "out.jsonl")
    assert len(parse((folder / "out.jsonl").read_text(), "summary")) == 3
    assert (
        result.stderr == "note: left out 2 files or links with no recording: notes.doc, notes.txt\n"
    )


def test_every_format_names_lost_audio(detector, folder):
    (folder / "cut.flac").write_bytes(GENUINE.read_bytes()[:60_000])
    scan = detector.scan("cut.flac")
    list(scan)
    findings = Findings.of(scan, "cut.flac")
    assert "of the audio lost: the file is damaged" in Table(False, False, True).findings(findings)
    assert ": some of the audio was lost" in AudacityLabels().findings(findings)
    rows = list(csv.DictReader(io.StringIO(Csv.header + Csv().findings(findings))))
    for summary in (rows[-1], parse(JsonLines().findings(findings))[-1]):
        assert (summary["reason"], summary["loss_cause"]) == ("lost_audio", "the file is damaged")


def test_help_does_not_import_torch():
    program = "import sys, streamguard.cli; print({'torch', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_models_are_listed():
    assert [line.split()[0] for line in command("models").stdout.splitlines()] == [
        "coherence",
        "coherence-4",
        "fused",
        "mosaic",
        "spaarsist",
        "tfparn",
    ]


def test_raw_audio_on_a_pipe_gives_verdicts_before_it_ends(detector, genuine):
    samples = (genuine * 32768).astype("<i2")
    words = [*COMMAND, "scan", "-", "--rate", "16000", "--json"]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as scan:
        scan.stdin.write(samples.tobytes()[:16_001])
        first = scan.stdout.readline()
        output = first + scan.communicate(samples.tobytes()[16_001:], 60)[0]
    expected = [verdict.spoof_score for verdict in run_stream(detector, [samples])[0]]
    assert [v["spoof_score"] for v in parse(output, "verdict")] == pytest.approx(expected, abs=1e-3)


def test_a_file_can_be_piped():
    result = command("scan", "-", "--json", input=GENUINE.read_bytes(), text=False)
    assert parse(result.stdout)[-1]["duration_s"] == 5.3


def test_no_file_is_overwritten_unasked(folder):
    (folder / "kept").write_text("notes")
    for words in (["--output", "kept"], ["--report", "kept"], ["--output", "kept", "--resume"]):
        assert command("scan", "real.flac", *words).returncode == 1
    assert command("scan", "real.flac", "--output", "real.flac", "--overwrite").returncode == 1
    assert (folder / "kept").read_text() == "notes"
    assert (folder / "real.flac").read_bytes() == GENUINE.read_bytes()
    assert command("scan", "real.flac", "--output", "kept", "--overwrite").returncode == 0
    assert (folder / "kept").read_text().startswith("VERDICT")


def test_batched_files_get_their_own_results(detector, archive, archive_events):
    summaries = [event for event in archive_events if event["type"] == "summary"]
    assert Counter(event["source"] for event in summaries) == Counter(map(str, archive.iterdir()))
    for event in summaries[:10]:
        last = list(detector.scan(event["source"]))[-1]
        assert event["spoof_score"] == pytest.approx(last.spoof_score, abs=1e-3)


def test_a_killed_run_resumes_with_none_lost_or_doubled(archive, archive_events, tmp_path):
    words = ["scan", archive, "--output", (output := tmp_path / "out.jsonl")]
    with subprocess.Popen([*COMMAND, *words]) as scan:
        wait_for_results(scan, output)
        scan.kill()
    assert output.read_text().count('"summary"') < 120
    for path in (output, tmp_path / "out.jsonl.progress"):
        path.write_text(path.read_text() + '{"half a li')
    assert command(*words, "--resume", "--jobs", 2).returncode == 0
    assert_same_events(output.read_text(), archive_events)


def test_a_cluster_survives_losing_a_worker(archive, archive_events, tmp_path):
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **settings) as cluster, Client(cluster) as client:
        victim = next(iter(client.run(os.getpid).values()))
        output = tmp_path / "out.jsonl"
        words = ["scan", archive, "--output", output, "--scheduler", cluster.scheduler_address]
        with subprocess.Popen([*COMMAND, *words]) as scan:
            wait_for_results(scan, output)
            os.kill(victim, signal.SIGKILL)
            assert output.read_text().count('"summary"') < 120
            assert scan.wait(200) == 0
    assert_same_events(output.read_text(), archive_events)
