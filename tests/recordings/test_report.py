import hashlib
import shutil

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from helpers import GENUINE, command

NAME = "<img src=x onerror=alert(1)> é#1.wav"


@pytest.fixture(scope="module")
def folder(tmp_path_factory, genuine, synthetic):
    folder = tmp_path_factory.mktemp("calls")
    soundfile.write(folder / NAME, np.r_[genuine, genuine, synthetic, synthetic, genuine], 16_000)
    shutil.copy(GENUINE, folder / "1 real.flac")
    (folder / "<i>empty.wav").touch()
    return folder


def test_a_report_shows_the_facts_and_plays_a_segment(detector, folder, page, tmp_path):
    command("scan", folder / NAME, "--report", tmp_path / "report.html")
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("h1")).to_have_text(str(folder / NAME))
    digest = hashlib.sha256((folder / NAME).read_bytes()).hexdigest()
    for fact in (digest, detector.version, detector.error_rates):
        expect(page.locator("body")).to_contain_text(fact)
    page.locator("rect.spoof").click()
    row = page.locator("tr:has(td.spoof)")
    expect(row.locator("button")).to_have_text("Stop")
    page.wait_for_function("() => document.querySelector('td.spoof ~ td audio').currentTime > 0.2")
    assert row.locator("audio").evaluate("sound => sound.duration") == pytest.approx(12.7, abs=1.5)


def test_a_resumed_folder_gets_an_index_sorted_by_risk(folder, page, tmp_path):
    command("scan", folder / NAME, "--output", tmp_path / "out.csv")
    report = tmp_path / "all #1.html"
    command("scan", folder, "--output", tmp_path / "out.csv", "--resume", "--report", report)
    page.goto(report.as_uri())
    expect(page.locator("td.label")).to_have_text(["spoof", "error", "genuine"])
    expect(page.locator("table img, table i")).to_have_count(0)
    page.get_by_role("link", name=NAME).click()
    expect(page.locator("rect.spoof")).to_have_count(1)
    page.get_by_role("link", name="All recordings").click()
    expect(page.locator("h1")).to_contain_text("3 recordings")
