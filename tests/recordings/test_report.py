import copy
import hashlib
import os
import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from playwright.sync_api import expect

from helpers import GENUINE, SYNTHETIC, command
from streamguard import StreamguardError
from streamguard.models.rates import Rates
from streamguard.recordings.report import gather
from streamguard.recordings.report import page as page_module

NAME = "<img src=x onerror=alert(1)> é#1 a_long_name_as_call_recorders_write_them_20260101.wav"
WIDTHS = pytest.mark.parametrize("width", [1280, 390])
COUNTS = {"genuine": 200, "genuine_hours": 10, "fakes": 50, "material": "<b>test</b> calls"}
RATES = (
    Rates(
        line="wide", length="clip", genuine_flagged=1, false_stretches=1, fakes_missed=2, **COUNTS
    ),
    Rates(
        line="telephone",
        length="call",
        genuine_flagged=12,
        false_stretches=15,
        fakes_missed=20,
        **COUNTS,
    ),
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, genuine, synthetic):
    """In the call, the right channel is fake from 0:16 to 0:29."""
    folder = tmp_path_factory.mktemp("calls")
    right = np.r_[np.tile(genuine, 3), synthetic, synthetic, genuine]
    left = np.resize(np.r_[np.zeros(48_000), genuine], right.size)
    soundfile.write(folder / NAME, np.c_[left, right], 16_000)
    shutil.copy(GENUINE, folder / "1 real.flac")
    (folder / "<i>empty.wav").touch()
    return folder


@pytest.fixture(scope="module")
def measured(detector):
    (engine := copy.copy(detector)).rates = RATES
    return engine


@pytest.fixture(scope="module")
def call_report(scan, measured, folder, tmp_path_factory):
    scan(
        folder / NAME,
        "--report",
        path := tmp_path_factory.mktemp("call") / "a.html",
        engine=measured,
    )
    return path


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def show(page, path, width=1280):
    page.set_viewport_size({"width": width, "height": 720})
    page.goto(Path(path).absolute().as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def fact(page, name):
    return page.locator(f"dt:text-is('{name}') + dd")


def files():
    return sorted(str(path) for path in Path().rglob("*") if path.is_file())


@WIDTHS
def test_the_finding_comes_first_and_plays(call_report, page, width):
    show(page, call_report, width)
    headline = page.locator(".headline")
    pattern = r"1\d(\.\d)? s flagged as synthetic, 0:1[4-7]\S* to 0:(2[7-9]|30)\S*, right channel"
    expect(headline).to_have_text(re.compile(pattern))
    expect(button := page.locator(".finding button")).to_be_in_viewport(ratio=1)
    expect(page.locator(".stretches li")).to_be_in_viewport()
    button.click()
    expect(page.locator(".stretches button")).to_have_text("Pause")
    page.wait_for_function("() => document.querySelector('.stretches audio').currentTime > 0.2")
    for each in page.get_by_role("button").all():
        box = each.bounding_box()
        assert box["x"] >= 0 and box["x"] + box["width"] <= width


def test_a_flagged_stretch_is_whole_and_can_be_sought(call_report, page):
    show(page, call_report)
    page.get_by_role("slider").fill("10")
    expect(page.locator("output")).to_have_text(re.compile(r"0:2[4-7]"))
    sound = page.locator(".stretches audio")
    sound.evaluate("sound => { sound.onplaying = () => window.began = [sound.currentTime] }")
    page.locator("rect.spoof").click()
    assert page.wait_for_function("() => window.began").json_value()[0] > 9.9
    flagged_s = float(page.locator(".headline").inner_text().split()[0])
    assert sound.evaluate("sound => sound.duration") == pytest.approx(flagged_s, abs=0.3)


def test_a_page_gives_the_facts_and_no_chance_of_being_fake(detector, folder, call_report, page):
    assert list(call_report.parent.iterdir()) == [call_report]
    show(page, call_report)
    expect(page.locator("h1")).to_have_text(str(folder / NAME))
    expect(fact(page, "File")).to_contain_text(
        hashlib.sha256((folder / NAME).read_bytes()).hexdigest()
    )
    expect(fact(page, "Model")).to_have_text(detector.version)
    expect(fact(page, "Part")).to_have_text("0:00 to 0:34.2, the whole recording")
    expect(fact(page, "Audio lost")).to_have_text("None.")
    expect(page.locator(":is(.finding, .stretches, .segments):has-text('%')")).to_have_count(0)
    expect(page.locator("ul.rates")).to_contain_text("1 of 200 (0.5 %)")
    expect(page.locator("body")).to_contain_text("(<b>test</b> calls)")


def test_it_plays_without_scripts(call_report, page):
    plain = page.context.browser.new_page(java_script_enabled=False)
    plain.goto(call_report.as_uri())
    expect(plain.locator(".stretches audio")).to_be_visible()
    expect(plain.locator("button:visible")).to_have_count(0)


def test_print_has_no_controls_and_repeats_table_headers(call_report, page):
    show(page, call_report)
    page.emulate_media(media="print")
    expect(page.locator(":is(button, input, audio):visible")).to_have_count(0)
    for table in page.locator("table").all():
        expect(table.locator("thead")).to_have_css("display", "table-header-group")
    expect(page.locator(".stretches b")).to_be_visible()


@WIDTHS
def test_error_rates_are_those_of_this_kind_of_recording(scan, measured, genuine, page, width):
    narrow = soxr.resample(soxr.resample(genuine, 16_000, 8000), 8000, 16_000)
    soundfile.write("call.wav", np.r_[narrow, np.zeros(60 * 16_000)], 16_000)
    soundfile.write("clip.wav", narrow, 16_000)
    for name in ("call", "clip"):
        scan(f"{name}.wav", "--report", f"{name}.html", engine=measured)
    show(page, "call.html", width)
    expect(page.locator("ul.rates b")).to_have_text(
        ["12 of 200 (6 %)", "1.5 stretches an hour", "20 of 50 (40 %)"]
    )
    show(page, "clip.html", width)
    expect(page.locator("body")).to_contain_text(
        "No error rates have been measured for telephone-quality recordings under a minute"
    )


def test_a_model_without_measurements_says_so(scan, detector, page):
    (engine := copy.copy(detector)).rates = ()
    scan(GENUINE, "--report", "a.html", engine=engine)
    show(page, "a.html")
    expect(page.locator(".headline")).to_have_text("No synthetic voice found")
    expect(page.locator("body")).to_contain_text("No error rates have been measured for this model")


@pytest.mark.parametrize(
    "options, caveat",
    [
        ("--end 0:15", "Only 0:00 to 0:15 was examined, of a recording that lasts 0:34.2."),
        ("--channel 0", "Not examined: right channel."),
    ],
)
def test_a_page_says_what_was_left_out(scan, folder, page, options, caveat):
    scan(folder / NAME, *options.split(), "--report", "a.html")
    show(page, "a.html", 390)
    expect(page.locator(".headline")).to_have_text("No synthetic voice found in the part examined")
    expect(page.locator(".caveat")).to_have_text(caveat)
    expect(page.locator(".caveat")).to_be_in_viewport()


def test_a_page_says_what_was_lost(scan, page):
    Path("cut.flac").write_bytes(GENUINE.read_bytes()[:60_000])
    scan("cut.flac", "--report", "a.html")
    show(page, "a.html")
    expect(page.locator(".finding")).to_contain_text("because some of the audio was lost")
    expect(fact(page, "Audio lost")).to_contain_text(re.compile(r"\d s: the file is damaged"))


def test_a_stretch_too_long_to_embed_says_so(scan, page, monkeypatch):
    monkeypatch.setattr(page_module, "MOST_PLAYED_S", 2)
    scan(SYNTHETIC, "--report", "a.html")
    show(page, "a.html")
    expect(page.locator(".stretches")).to_contain_text("Only the first 2 s can be played")


@WIDTHS
def test_a_zip_holds_an_index_sorted_by_risk(scan, folder, page, width):
    scan(folder, "--report", "case.zip")
    assert files() == ["case.zip"]
    with zipfile.ZipFile("case.zip") as archive:
        archive.extractall("received")
    show(page, "received/index.html", width)
    expect(page.locator(".headline")).to_have_text("1 of 3 recordings flagged as synthetic")
    expect(page.locator("td.label")).to_have_text(["flagged", "not examined", "sounds real"])
    expect(page.locator("table img, table i")).to_have_count(0)
    assert page.locator("td .name").first.bounding_box()["width"] > 340
    finding = page.locator(".recordings tbody tr").first.inner_text()
    page.get_by_role("link", name=NAME).click()
    assert page.locator(".headline").inner_text() in finding
    page.get_by_role("link", name="All recordings").click()
    expect(page.locator("h1")).to_contain_text("3 recordings")


def test_an_index_says_what_its_links_need_and_who_has_no_page(scan, folder, page, monkeypatch):
    monkeypatch.setattr(gather, "MOST_PAGES", 1)
    scan(folder, "--report", "all #1.html")
    show(page, "all #1.html")
    expect(page.locator("body")).to_contain_text("work only with the folder all #1-pages")
    expect(page.locator("body")).to_contain_text("riskiest have a page")
    page.locator(".recordings a").click()
    expect(page.locator("rect.spoof")).to_have_count(1)


def test_overwriting_leaves_nothing_of_the_previous_case(scan):
    for name in "abcd":
        shutil.copy(GENUINE, f"{name}.flac")
    scan("a.flac", "b.flac", "--report", "case.html")
    Path("case-pages/my notes.txt").touch()
    scan("c.flac", "d.flac", "--report", "case.html", "--overwrite")
    texts = [path.read_text() for path in Path("case-pages").glob("*.html")]
    assert len(texts) == 2 and not any("a.flac" in text or "b.flac" in text for text in texts)
    Path("case-pages/my notes.txt").unlink()
    scan("a.flac", "--report", "case.html", "--overwrite")
    assert not Path("case-pages").exists()


@pytest.mark.parametrize("name", ["case.html", "case.zip"])
def test_resuming_replaces_only_its_own_report(scan, name):
    scan(GENUINE, "--report", name)
    other = Path(name).read_bytes()
    scan(GENUINE, "--output", "out.csv")
    words = GENUINE, "--output", "out.csv", "--resume", "--report", name
    with pytest.raises(StreamguardError, match="pass --overwrite"):
        scan(*words)
    assert Path(name).read_bytes() == other
    assert scan(*words, "--overwrite").exit_code == scan(*words).exit_code == 0


def test_a_report_is_written_from_another_folder_after_files_change(scan, page):
    for name in ("kept", "moved", "changed", "replaced"):
        shutil.copy(SYNTHETIC, f"{name}.flac")
    scan(".", "--output", "out.csv")
    Path("moved.flac").unlink()
    for name in ("changed", "replaced"):
        shutil.copy(GENUINE, f"{name}.flac")
    Path("elsewhere").mkdir()
    os.chdir("elsewhere")
    result = command(
        "scan", "../replaced.flac", "--output", "../out.csv", "--resume", "--report", "a.html"
    )
    assert result.returncode == 0
    expected = {
        "kept": ("flagged", "Play"),
        "moved": ("flagged", "the file had been moved or deleted"),
        "changed": ("flagged", "the file has changed since it was examined"),
        "replaced": ("sounds real", "No synthetic voice found"),
    }
    for name, (label, text) in expected.items():
        show(page, "a.html")
        expect(page.locator(f"tr:has-text('{name}.flac') .label")).to_have_text(label)
        page.get_by_role("link", name=f"{name}.flac").click()
        expect(page.locator(".finding")).to_contain_text(text)
        expect(page.locator("figcaption .label")).to_have_text(label)
