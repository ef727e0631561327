import pytest

import streamguard

pytest.register_assert_rewrite("helpers")

from helpers import GENUINE, SYNTHETIC, read  # noqa: E402


@pytest.fixture(scope="session")
def detector():
    return streamguard.load(compute="cpu")


@pytest.fixture(scope="session")
def genuine():
    return read(GENUINE)


@pytest.fixture(scope="session")
def synthetic():
    return read(SYNTHETIC)
