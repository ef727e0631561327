"""`half_finished/` holds what earlier releases wrote until they were killed."""

import csv
import os
import shutil
from pathlib import Path

import pytest

from capturing import pcap, two_way_call
from helpers import GENUINE, SYNTHETIC, command, parse
from streamguard import StreamguardError
from streamguard.recordings.formats import Csv, JsonLines
from streamguard.recordings.journal import ResultsFile

ALL = {"selection": "all"}
HALF_FINISHED = Path(__file__).with_name("half_finished")


@pytest.fixture
def case(tmp_path, monkeypatch):
    (case := tmp_path / "case").mkdir()
    monkeypatch.chdir(case)
    (case / "calls").mkdir()
    shutil.copy(GENUINE, "calls/real.flac")
    shutil.copy(SYNTHETIC, "calls/fake.flac")
    return case


def outcomes(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["type"] != "segment"]
    return sorted((Path(row["source"]).name, row["label"] or "error") for row in rows)


BOTH = [("fake.flac", "spoof"), ("real.flac", "genuine")]


@pytest.mark.parametrize("name", ["0.1.0.csv", "0.1.0.txt", "0.2.0.csv", "0.2.0.jsonl"])
def test_an_earlier_releases_scan_goes_on_with_todays_model(scan, detector, case, name):
    os.chdir("calls")
    shutil.copy(GENUINE, "later.flac")
    for file in (name, f"{name}.progress"):
        shutil.copy(HALF_FINISHED / file, file)
    words = "real.flac", "fake.flac", "later.flac", "--output", name, "--resume"
    result = scan(*words)
    assert result.exit_code == 0
    assert f"going on with {detector.version}" in result.stderr
    old, new = ((folder / name).read_text("utf-8-sig") for folder in (HALF_FINISHED, Path()))
    if name.endswith(".csv"):
        before, after = (list(csv.DictReader(text.splitlines())) for text in (old, new))
        assert all(row.items() <= now.items() for row, now in zip(before, after, strict=False))
        assert [row["source"] for row in after[len(before) :]] == ["later.flac"] * 2
        assert all(len(row) == 17 and None not in row.values() for row in after)
    elif name.endswith(".jsonl"):
        assert new.startswith(old)
        assert {event["source"] for event in parse(new.removeprefix(old))} == {"later.flac"}
    else:
        assert new.splitlines()[1:-1] == old.splitlines()[1:] and new.endswith("later.flac\n")
    assert scan(*words, "--report", "all.html").exit_code == 0
    assert Path(name).read_text("utf-8-sig") == new
    assert len(list(Path("all-pages").iterdir())) == 3


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
def test_nothing_is_doubled_when_the_whole_case_moves(scan, case, move):
    scan(case / "calls", "--output", "out.csv")
    os.chdir(moved := move(case, case.with_name("renamed")))
    assert scan(Path(moved, "calls"), "--output", "out.csv", "--resume").exit_code == 0
    assert outcomes("out.csv") == BOTH


def test_moved_recordings_are_known_by_their_content(scan, case):
    scan("calls", "--output", "out.csv")
    Path("calls").rename("archive")
    Path("archive/real.flac").rename("archive/first.flac")
    shutil.copy(GENUINE, "archive/second.flac")
    scan("archive", "--output", "out.csv", "--resume")
    assert outcomes("out.csv") == [*BOTH, ("second.flac", "genuine")]


def test_a_namesake_in_another_folder_replaces_nothing(scan, case):
    scan("calls", "--output", "out.csv")
    Path("other/calls").mkdir(parents=True)
    shutil.copy(SYNTHETIC, "other/calls/real.flac")
    for name in ("out.csv", "out.csv.progress"):
        shutil.move(name, "other")
    os.chdir("other")
    scan("calls", "--output", "out.csv", "--resume")
    assert outcomes("out.csv") == [*BOTH, ("real.flac", "spoof")]


def test_repaired_and_replaced_files_get_new_rows_for_their_old(scan, case):
    Path("calls/broken.flac").touch()
    Path("empty").mkdir()
    words = "calls", "empty", "--output", "out.csv", "--resume"
    for _ in range(2):
        assert scan(*words).exit_code == 1
        assert outcomes("out.csv") == sorted([("broken.flac", "error"), ("empty", "error"), *BOTH])
    for name in ("calls/broken.flac", "calls/fake.flac", "empty/new.flac"):
        shutil.copy(GENUINE, name)
    assert scan(*words).exit_code == 0
    names = "broken.flac", "fake.flac", "new.flac", "real.flac"
    assert outcomes("out.csv") == [(name, "genuine") for name in names]


@pytest.mark.parametrize("victim", [".out.csv.draft", ".out.csv.progress.draft"])
def test_a_kill_while_rows_are_replaced_loses_nothing(scan, case, monkeypatch, victim):
    scan("calls", "--output", "out.csv")
    shutil.copy(GENUINE, "calls/fake.flac")
    replace = Path.replace
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Path, "replace", lambda a, b: 1 / 0 if a.name == victim else replace(a, b))
        scan("calls", "--output", "out.csv", "--resume")
    assert scan("calls", "--output", "out.csv", "--resume").exit_code == 0
    assert outcomes("out.csv") == [("fake.flac", "genuine"), ("real.flac", "genuine")]
    assert {path.name for path in case.iterdir()} == {"calls", "out.csv", "out.csv.progress"}


def test_naming_another_model_is_refused(scan, case):
    scan("calls", "--output", "out.csv")
    with pytest.raises(StreamguardError, match="was begun with the model coherence"):
        scan("calls", "--output", "out.csv", "--resume", "--model", "fused")


def test_a_chosen_threshold_reaches_workers_and_the_report_and_must_be_repeated(scan, case):
    words = "calls", "--output", "out.csv", "--resume"
    command("scan", *words, "--spoof-at", 50, "--jobs", 2, "--report", "all.html")
    assert outcomes("out.csv") == [("fake.flac", "uncertain"), ("real.flac", "genuine")]
    assert "flag from a score of +50.0" in Path("all.html").read_text()
    with pytest.raises(StreamguardError, match='"spoof_at": 50'):
        scan(*words)


def test_resuming_refuses_other_settings_edits_and_a_second_writer(tmp_path):
    (file := ResultsFile(path := tmp_path / "out", Csv(), ALL, resume=False)).begin([])
    with pytest.raises(StreamguardError, match="another scan"):
        ResultsFile(path, Csv(), ALL, resume=True)
    file.close()
    for style, selection in ((JsonLines(), ALL), (Csv(), {"selection": "part"})):
        with pytest.raises(StreamguardError, match="was begun with"):
            ResultsFile(path, style, selection, resume=True)
    for edited in (path.read_bytes().upper(), b"f\n"):
        path.write_bytes(edited)
        with pytest.raises(StreamguardError, match="was edited"):
            ResultsFile(path, Csv(), ALL, resume=True)
        assert path.read_bytes() == edited


def test_each_call_in_a_capture_is_a_recording_of_its_own(scan, detector, case):
    Path("calls/a.pcap").touch()
    words = "--output", "out.csv", "--resume", "--report", "all.html"
    assert scan("calls/a.pcap", *words).exit_code == 1
    Path("calls/a.pcap").write_bytes(pcap(two_way_call("a") + two_way_call("../b#", start_s=10)))
    assert scan("calls/a.pcap", *words).exit_code == 0
    Path("calls/a.pcap").rename("calls/b.pcap")
    assert scan("calls/b.pcap", *words).exit_code == 0
    assert [name for name, _ in outcomes("out.csv")] == ["a.pcap#..,b%23"] * 2 + ["a.pcap#a"] * 2
    assert ["<audio" in page.read_text() for page in Path("all-pages").iterdir()] == [True] * 2
    with pytest.raises(StreamguardError, match=r"2 calls; name one of them: calls/b\.pcap#a, "):
        list(detector.scan("calls/b.pcap"))
    assert {verdict.channel for verdict in detector.scan("calls/b.pcap#a")} == {0, 1}
