import pytest

from sip_client import serving_sip


@pytest.fixture
def recorder(detector):
    with serving_sip(detector) as server:
        yield server
