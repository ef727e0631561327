import os

import pytest
import soundfile
from playwright.sync_api import sync_playwright

import streamguard

# Before the hub's client reads it: httpcore2 overflows on the timeouts that some mirrors ask for.
os.environ["HF_HUB_ETAG_TIMEOUT"] = "3600"
pytest.register_assert_rewrite("helpers", "serving")

from helpers import GENUINE, SYNTHETIC, manifest_of, read, require  # noqa: E402
from serving import serving  # noqa: E402


@pytest.fixture(scope="session", autouse=True)
def detector():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("STREAMGUARD_MODEL", raising=False)
        patch.setenv("STREAMGUARD_STORE", "none")  # or `serve` would write to the user's data
        yield streamguard.load(compute="cpu")


@pytest.fixture(scope="session")
def genuine():
    return read(GENUINE)


@pytest.fixture(scope="session")
def synthetic():
    return read(SYNTHETIC)


@pytest.fixture
def page(tmp_path_factory, synthetic):
    """A Chromium tab whose microphone hears the synthetic example. Script errors fail the test."""
    flags = ["--disable-background-networking", "--disable-component-update"]
    soundfile.write(voice := tmp_path_factory.mktemp("browser") / "voice.wav", synthetic, 16_000)
    flags += ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    flags += [f"--use-file-for-fake-audio-capture={voice}"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=require("chromium"), args=flags)
        tab, errors = browser.new_page(), []
        tab.on("pageerror", lambda error: errors.append(error))
        tab.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
        yield tab
        browser.close()
    assert not errors


@pytest.fixture
def server(detector, caplog):
    with serving(detector) as running:
        yield running
    assert not [record for record in caplog.get_records("call") if record.levelname == "ERROR"]


@pytest.fixture(scope="session")
def manifest(tmp_path_factory, genuine, synthetic):
    return manifest_of(tmp_path_factory.mktemp("corpus"), genuine, synthetic)
