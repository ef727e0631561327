from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from deployment import everything_in, free_address, transaction
from serving import serving, wait_until
from streamguard.errors import SettingsError
from streamguard.server.store import upkeep
from streamguard.server.store.database import VERSIONS, Database
from streamguard.server.store.schema import metadata
from streamguard.server.store.writing import Worker


def test_the_migrations_give_the_schema_even_when_workers_start_together(store):
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda url: Database(url).close(), [store] * 3))
    with transaction(store) as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSIONS})
        assert compare_metadata(context, metadata) == []


def test_a_newer_schema_is_left_alone(store):
    with transaction(store) as connection:
        connection.exec_driver_sql(f"UPDATE {VERSIONS} SET version_num = '9999'")
    with pytest.raises(SettingsError, match=r"schema is '9999'.*upgrade streamguard"):
        Database(store)


@pytest.mark.parametrize(
    "url, words",
    [
        ("calls.db", "give sqlite:///PATH"),
        ("sqlite://calls.db", "give sqlite:///PATH"),
        ("mysql://desk:hunter2@{closed}/calls", "give sqlite:///PATH"),
        ("postgresql://desk:hunter2@127.0.0.1:port/calls", "give sqlite:///PATH"),
        ("postgresql://desk:a@hunter2@{closed}/calls", "write it as %40"),
        ("postgres://desk:hunter2@{closed}/calls", "Connection refused"),
        ("postgresql://{closed}/calls?password=hunter2", "Connection refused"),
        ("sqlite:///{folder}/text", "not a database"),
        ("sqlite:///{folder}/text/calls.db", "name another with --store"),
    ],
)
def test_a_wrong_url_gets_one_line_without_its_password(url, words, tmp_path):
    (tmp_path / "text").write_text(text := "someone's notes\n" * 100)
    with pytest.raises(SettingsError, match=words) as error:
        Database(url.format(closed=free_address(), folder=tmp_path))
    assert "hunter2" not in str(error.value) and "\n" not in str(error.value)
    assert (tmp_path / "text").read_text() == text


def test_records_expire_with_their_audio(detector, store, synthetic, monkeypatch):
    with serving(detector, store=store, keep_audio="alerts") as server:
        key = server.play("old", synthetic)[-1]["key"]
        with server.call("still live") as call:
            call.send(bytes(64))
            wait_until(lambda: server.sources("state=live"))
            with transaction(store) as connection:
                assert upkeep.expire(connection, 600) == 0
            with serving(detector, store=store, keep_days=1e-9):
                wait_until(lambda: server.sources() == ["still live"])
            monkeypatch.setattr(upkeep, "PASSING_S", -1)  # verdicts outlast it by a minute at most
            with transaction(store) as connection:
                upkeep.tidy(connection, Worker("any", None))
            assert key not in everything_in(store)
