import pytest
from playwright.sync_api import sync_playwright

import streamguard

pytest.register_assert_rewrite("helpers")

from helpers import GENUINE, SYNTHETIC, read, require  # noqa: E402


@pytest.fixture(scope="session")
def detector():
    return streamguard.load(compute="cpu")


@pytest.fixture(scope="session")
def genuine():
    return read(GENUINE)


@pytest.fixture(scope="session")
def synthetic():
    return read(SYNTHETIC)


@pytest.fixture
def page():
    """A Chromium tab. Script errors fail the test."""
    flags = ["--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=require("chromium"), args=flags)
        tab, errors = browser.new_page(), []
        tab.on("pageerror", lambda error: errors.append(error))
        tab.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
        yield tab
        browser.close()
    assert not errors
