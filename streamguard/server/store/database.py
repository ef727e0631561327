"""Opening the database, and using it without ever blocking the event loop."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs
import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from filelock import FileLock
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from streamguard.errors import SettingsError, StreamguardError

DEFAULT, NONE = "default", "none"
FORMS = "sqlite:///PATH, postgresql://USER:PASSWORD@HOST/DATABASE, default or none"
VERSIONS = "streamguard_version"
MIGRATION_LOCK = 0x5374_7265_616D  # any number that other programs are unlikely to use
AT_ONCE = 4  # jobs, besides the recorder's
PATIENCE_S = 5
ON_CONNECT = {
    "sqlite": (
        "PRAGMA journal_mode = WAL",
        "PRAGMA foreign_keys = ON",
        "PRAGMA secure_delete = ON",
    ),
    "postgresql": (
        # One plan cannot suit both a rare state and a common one.
        "SET plan_cache_mode = force_custom_plan",
        # A worker that froze within a transaction must not keep the others waiting.
        "SET idle_in_transaction_session_timeout = '10s'",
        "SET statement_timeout = '60s'",
    ),
}


class StoreError(StreamguardError):
    """The database is slow, full or absent."""


class Database:
    """`location` is one of FORMS. With `none` the tables are in memory, and keep no history."""

    def __init__(self, location: str, create: bool = True) -> None:
        self.keeps_history = location != NONE
        if not (create or self.keeps_history):
            raise SettingsError("--store none keeps nothing; give the store that `serve` used")
        url = _parse(location)
        self.name = url.set(query={}).render_as_string() if self.keeps_history else NONE
        self._places = asyncio.Semaphore(AT_ONCE)
        try:
            self._engine = _engine(url)
            with _guarded_file(url, create), self._engine.begin() as connection:
                migrate(connection)
        except (SQLAlchemyError, OSError, StoreError) as error:
            raise SettingsError(f"cannot use the store {self.name}: {_cause(error)}") from error

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        try:
            with self._engine.begin() as connection:
                yield connection
        except SQLAlchemyError as error:
            raise StoreError(f"the store failed: {_cause(error)}") from error

    def start[Result](self, job: Callable[..., Result], *arguments: Any) -> asyncio.Future[Result]:
        """Run `job(connection, *arguments)` as one transaction, however long it takes."""
        outcome = Future[Result]()
        outcome.set_running_or_notify_cancel()

        def work() -> None:
            try:
                with self.transaction() as connection:
                    result = job(connection, *arguments)
                outcome.set_result(result)
            except Exception as error:
                outcome.set_exception(error)

        # Not an executor's thread, which a hung database would keep from exiting.
        threading.Thread(target=work, daemon=True).start()
        return asyncio.wrap_future(outcome)

    async def run[Result](self, job: Callable[..., Result], *arguments: Any) -> Result:
        """As `start`, but gives up waiting after PATIENCE_S."""
        try:
            async with asyncio.timeout(PATIENCE_S):
                await self._places.acquire()
                (running := self.start(job, *arguments)).add_done_callback(self._finished)
                await asyncio.wait([running])
        except TimeoutError:
            raise StoreError(f"the store did not answer within {PATIENCE_S} s") from None
        return running.result()

    def _finished(self, job: asyncio.Future[Any]) -> None:
        self._places.release()
        job.exception()  # nobody may be waiting for it any more


def migrate(connection: sa.Connection) -> None:
    """Bring the tables up to date, all or nothing, and one worker at a time."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    else:
        connection.exec_driver_sql("SET LOCAL statement_timeout = 0")
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(MIGRATION_LOCK)))
    config = Config(attributes={"connection": connection, "version_table": VERSIONS})
    config.set_main_option("script_location", f"{__package__}:migrations")
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    context = MigrationContext.configure(connection, opts={"version_table": VERSIONS})
    if (found := context.get_current_revision()) and found not in known:
        raise StoreError(
            f"its schema is {found!r}, and this release knows up to {max(known)!r}; "
            "upgrade streamguard"
        )
    command.upgrade(config, "head")


def insert(connection: sa.Connection, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    """One that can say what to do on a conflict."""
    return (sqlite.insert if connection.dialect.name == "sqlite" else postgresql.insert)(table)


def upsert(connection: sa.Connection, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Add the rows, or change the columns that they give."""
    if rows:
        adding = insert(connection, table)
        changes = {name: adding.excluded[name] for name in rows[0] if name not in table.primary_key}
        statement = adding.on_conflict_do_update(index_elements=table.primary_key, set_=changes)
        connection.execute(statement, rows)


def clock(connection: sa.Connection) -> float:
    """The time by the database, on which workers agree even if their own clocks do not."""
    if connection.dialect.name == "sqlite":
        return time.time()
    return float(connection.exec_driver_sql("SELECT extract(epoch FROM now())").scalar_one())


def _parse(location: str) -> sa.URL:
    if location == NONE:
        return sa.URL.create("sqlite")
    if location == DEFAULT:
        folder = platformdirs.user_data_path("streamguard", appauthor=False)
        return sa.URL.create("sqlite", database=str(folder / "calls.db"))
    # The location is never quoted: it may hold a password.
    wrong = SettingsError(f"the store's URL is not understood; give {FORMS}")
    try:
        url = sa.make_url(location)
    except ArgumentError, ValueError:
        raise wrong from None
    if "@" in (url.host or ""):
        raise SettingsError("the store's password holds an @; write it as %40")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql")
    if url.drivername != "sqlite" or url.host or url.database in (None, "", ":memory:"):
        raise wrong
    return url.set(database=str(Path(url.database or "").expanduser().absolute()))


def _engine(url: sa.URL) -> sa.Engine:
    options: dict[str, Any] = {"pool_size": AT_ONCE + 1, "connect_args": {}}
    if url.drivername == "postgresql":
        limits = {"connect_timeout": str(PATIENCE_S), "tcp_user_timeout": "15000"}
        limits |= {"keepalives_idle": "10", "application_name": "streamguard"}
        url = url.set(drivername="postgresql+psycopg", query={**limits, **url.query})
        options["pool_pre_ping"] = True
    elif not url.database:  # the tables live in the one connection
        options = {"poolclass": sa.QueuePool, "pool_size": 1, "max_overflow": 0}
        options["connect_args"] = {"check_same_thread": False}
    try:
        engine = sa.create_engine(url, hide_parameters=True, **options)
    except ImportError as error:
        raise StoreError("its driver is missing; install streamguard[postgres]") from error

    @sa.event.listens_for(engine, "connect")
    def prepare(connection: Any, record: object) -> None:
        for statement in ON_CONNECT[engine.dialect.name]:
            connection.execute(statement)
        connection.commit()

    return engine


@contextmanager
def _guarded_file(url: sa.URL, create: bool) -> Iterator[None]:
    """Make SQLite's file the owner's alone, and let one process at a time set it up."""
    if url.drivername != "sqlite" or not url.database:
        yield
        return
    path = Path(url.database)
    if not path.exists():
        if not create:
            raise StoreError("there is no such file; give the store that `serve` used")
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        path.touch(0o600)
    with FileLock(f"{path}.lock", mode=0o600):
        yield


def _cause(error: Exception) -> str:
    if isinstance(error, OSError):
        return f"{error.strerror}; name another with --store, or give --store none"
    return " ".join(str(getattr(error, "orig", None) or error).partition("\n")[0].split())
