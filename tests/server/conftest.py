import pytest

from deployment import PostgreSQL, Receiver, Workers
from serving import serving


@pytest.fixture(scope="session")
def postgresql():
    (cluster := PostgreSQL()).start()
    yield cluster
    cluster.remove()


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, tmp_path):
    """The URL of an empty store, of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/calls.db"
    return request.getfixturevalue("postgresql").new_database()


@pytest.fixture
def desk(detector, store):
    with serving(detector, store=store) as server:
        yield server


@pytest.fixture(scope="session")
def forking(detector, tmp_path_factory):
    yield (workers := Workers(tmp_path_factory.mktemp("workers")))
    workers.close()


@pytest.fixture
def workers(forking):
    yield forking
    forking.kill_all()


@pytest.fixture
def receiver():
    with Receiver() as listening:
        yield listening
        listening.shutdown()
