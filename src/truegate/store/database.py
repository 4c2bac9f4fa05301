"""What differs between SQLite and PostgreSQL: connecting, locking, and bulk statements."""

import hashlib
import os
import re
import sqlite3
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError

from truegate.core.errors import Refused, missing_extra
from truegate.core.files import ignore_in_git, shown
from truegate.store import schema

DEFAULT_FOLDER = ".truegate"
# All that a store keeps in its folder.
FILES = (
    *("truegate.db", "truegate.db-wal", "truegate.db-shm", "locks", "quarantine"),
    *("queue.db", "queue.db-journal", "queue.db-wal", "queue.db-shm", "lab.key", "gateway"),
)
# PostgreSQL ends a transaction that is silent for so long, so a frozen process holds up no other.
IDLE_SECONDS = 5
_BUSY_SECONDS = 60
_OUTAGE_SECONDS = 300
_ROWS_A_STATEMENT = 128

P = ParamSpec("P")
T = TypeVar("T")


class Locked(Exception):
    """Another process holds the lock."""


class Database:
    """`folder` holds what is kept as files, such as quarantines."""

    engine: sa.Engine
    folder: Path
    name: str
    mark: str
    for_update: str

    def exists(self) -> bool:
        return True

    def create(self) -> None:
        """Make whatever must be there before the first connection."""

    def transaction(self, connection: sa.Connection) -> AbstractContextManager[object]:
        """One that will write."""
        return connection.begin()

    def reading(self) -> AbstractContextManager[object]:
        """Around one short read."""
        return nullcontext()

    def exposed(self) -> AbstractContextManager[Path | None]:
        """Around the user's code. Gives the file that another process must then hold open."""
        return nullcontext()

    def lock(self, name: str, wait: float) -> AbstractContextManager[None]:
        """Hold a lock that ends with this process, however it ends; or raise Locked."""
        raise NotImplementedError

    def make_folder(self) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if any(self.folder.iterdir()):  # A `*` would hide the user's own files from git.
            ignore_in_git(self.folder, FILES)
        else:
            (self.folder / ".gitignore").write_text("*\n", encoding="utf-8")

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        with self.engine.connect() as connection, self.transaction(connection):
            yield connection

    def at_once(self) -> sa.Connection:
        """A connection whose every statement commits by itself, and so holds no lock after."""
        return self.engine.connect().execution_options(isolation_level="AUTOCOMMIT")

    def execute(self, connection: sa.Connection, sql: str, values: Sequence[Any] = ()) -> Any:
        """A statement of the writer's, in the driver's own words. Its rows can be iterated."""
        return connection.exec_driver_sql(sql, tuple(values))

    def upsert(
        self, connection: sa.Connection, table: sa.Table, values: Sequence[Sequence[Any]]
    ) -> None:
        """Many rows a statement: sqlite3 gives up the GIL, and waits to regain it, for each."""
        for start in range(0, len(values), _ROWS_A_STATEMENT):
            part = values[start : start + _ROWS_A_STATEMENT]
            self.execute(connection, _upsert(table, len(part), self.mark), tuple(chain(*part)))

    def prepare(self) -> None:
        """Bring the schema up to date. Only a store that is behind pays for importing Alembic."""
        if self.exists() and self._revision() == schema.REVISION:
            return
        self.create()
        with self.lock("schema", _BUSY_SECONDS):
            revision = self._revision()
            with self.writing() as connection:
                if revision is None:
                    schema.metadata.create_all(connection, checkfirst=False)
                    schema.version.create(connection, checkfirst=False)
                    connection.execute(schema.version.insert().values(version_num=schema.REVISION))
                elif revision > schema.REVISION:
                    raise Refused(f"{self.name}: a newer Truegate wrote this store. Upgrade.")
                elif revision < schema.REVISION:
                    upgrade(connection)

    def _revision(self) -> str | None:
        with self.engine.connect() as connection:
            if not sa.inspect(connection).has_table(schema.version.name):
                return None
            return str(connection.scalar(sa.select(schema.version.c.version_num)))


def upgrade(connection: sa.Connection) -> None:
    from alembic import command, config

    settings = config.Config(attributes={"connection": connection})
    folder = str(Path(__file__).with_name("migrations"))
    settings.set_main_option("script_location", folder.replace("%", "%%"))
    command.upgrade(settings, "head")


@lru_cache(maxsize=512)
def _upsert(table: sa.Table, count: int, mark: str) -> str:
    names = [f'"{column.name}"' for column in table.c]
    keys = [f'"{column.name}"' for column in table.primary_key]
    values = ",".join([f"({','.join([mark] * len(names))})"] * count)
    updates = ",".join(f"{name}=excluded.{name}" for name in names if name not in keys)
    return (
        f'INSERT INTO "{table.name}" ({",".join(names)}) VALUES {values} '
        f"ON CONFLICT ({','.join(keys)}) DO UPDATE SET {updates}"
    )


class Sqlite(Database):
    mark = "?"
    for_update = ""  # A writer holds the whole file.

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self.name = shown(self.folder)
        self._file = self.folder / "truegate.db"
        self._log = self.folder / "truegate.db-wal"
        self._threads = threading.Lock()
        self._is_exposed = False
        self.engine = sa.create_engine("sqlite://", creator=self._connect, poolclass=sa.NullPool)

    def _connect(self) -> sqlite3.Connection:
        # mode=rw: a store that was deleted must fail, not start again with an empty ledger.
        connection = sqlite3.connect(
            f"{self._file.as_uri()}?mode=rw",
            uri=True,
            timeout=_BUSY_SECONDS,
            isolation_level=None,
            check_same_thread=False,
        )
        try:
            connection.executescript("PRAGMA synchronous=FULL; PRAGMA foreign_keys=ON")
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def exists(self) -> bool:
        return self._file.is_file()

    def create(self) -> None:
        self.make_folder()
        with self.lock("schema", _BUSY_SECONDS):
            if self.exists():
                return
            # Built aside, because a switch to WAL fails at once if another process is reading.
            new = self._file.with_suffix(".new")
            new.touch(mode=0o600)
            connection = sqlite3.connect(new)
            try:
                connection.execute("PRAGMA journal_mode=WAL")
            finally:
                connection.close()
            new.replace(self._file)

    @contextmanager
    def transaction(self, connection: sa.Connection) -> Iterator[None]:
        """Writers also take turns by a lock of our own. Reading its file cannot drop that one, and
        it keeps a commit apart from a checkpoint, whose race SQLite only mended in 3.51.3."""
        with self.turn(), connection.begin():
            self.execute(connection, "BEGIN IMMEDIATE")
            # SQLite goes on writing to a deleted file, where the ledger would be lost unseen.
            for file in (self._file, self._log):
                inode = file.stat().st_ino
                if connection.info.setdefault(file, inode) != inode:
                    raise OSError(f"{file.name} was replaced")
            yield

    def reading(self) -> AbstractContextManager[object]:
        return self.turn() if self._is_exposed else nullcontext()

    @contextmanager
    def exposed(self) -> Iterator[Path]:
        self._is_exposed = True
        try:
            yield self._file
        finally:
            self._is_exposed = False

    @contextmanager
    def turn(self) -> Iterator[None]:
        """The writers' lock. By `flock` itself, since filelock takes longer than a commit."""
        if sys.platform == "win32":  # There, closing a file drops no other handle's lock.
            yield
            return
        import fcntl

        deadline = time.monotonic() + _BUSY_SECONDS
        with self._threads, ExitStack() as stack:
            stack.callback(os.close, folder := os.open(self.folder, os.O_RDONLY))
            while True:
                with suppress(BlockingIOError):
                    fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                if time.monotonic() > deadline:
                    raise OSError("another process has kept it locked for a minute")
                time.sleep(0.002)
            stack.callback(fcntl.flock, folder, fcntl.LOCK_UN)  # A forked child may have a copy.
            yield

    def execute(self, connection: sa.Connection, sql: str, values: Sequence[Any] = ()) -> Any:
        # Past SQLAlchemy, which takes longer over a small statement than SQLite does.
        return connection.connection.execute(sql, values)

    @contextmanager
    def lock(self, name: str, wait: float) -> Iterator[None]:
        from filelock import FileLock, Timeout

        lock = FileLock(self.folder / "locks" / f"{name}.lock", thread_local=False)
        try:
            lock.acquire(timeout=wait, poll_interval=0.002)
        except Timeout:
            raise Locked from None
        try:
            yield
        finally:
            lock.release()


# Without these, a server that has vanished from the network is waited for for hours.
_NOTICING_LOSS = {"connect_timeout": "20", "keepalives_idle": "30", "keepalives_interval": "5"}


_KEYWORDS = re.compile(r"\s*(host|hostaddr|port|dbname|user|password|service|sslmode)\s*=")


def _urls(keywords: dict[str, str]) -> tuple[str, sa.URL]:
    """From libpq's keywords, a name without the password, and the URL to connect to."""
    query = _NOTICING_LOSS | keywords
    user, password, name = (query.pop(key, None) for key in ("user", "password", "dbname"))
    url = sa.URL.create("postgresql", user, password, database=name)
    hosts = query.get("host", "")
    if hosts and not re.search("[,/@]", hosts):
        port = query.pop("port", None)
        url = url.set(host=query.pop("host"), port=int(port) if port else None)
    elif "," in hosts and "," not in query.get("port", ","):  # SQLAlchemy wants a port for each.
        query["port"] = ",".join([query["port"]] * len(hosts.split(",")))
    where: dict[str, str] = {key: query[key] for key in ("host", "port", "service") if key in query}
    return url.set(query=where).render_as_string(), url.set("postgresql+psycopg", query=query)


_connections: weakref.WeakSet[Any] = weakref.WeakSet()


def _let_go_of_connections() -> None:
    """In a forked child. Its copy of a socket would keep the session, and its locks, alive."""
    for connection in [it for it in _connections if not it.closed]:
        with suppress(Exception), Path(os.devnull).open("rb") as nothing:
            os.dup2(nothing.fileno(), connection.fileno())


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_let_go_of_connections)


class Postgres(Database):
    mark = "%s"
    for_update = " FOR UPDATE"

    def __init__(self, address: str, pooled: bool) -> None:
        pool = {"pool_pre_ping": True, "max_overflow": -1} if pooled else {"poolclass": sa.NullPool}
        try:
            from psycopg import ProgrammingError
            from psycopg.conninfo import conninfo_to_dict
        except ImportError:
            raise missing_extra("A PostgreSQL store", "postgres") from None
        try:
            given = conninfo_to_dict(re.sub(r"^(\w+)\+\w+://", r"\1://", address))
            self.name, url = _urls({key: str(value) for key, value in given.items()})
            self.engine = sa.create_engine(url, hide_parameters=True, **pool)
        except (ProgrammingError, ValueError, sa.exc.ArgumentError):  # They quote the password.
            raise Refused(
                "Write the store's address as postgresql://user@host/database, or as "
                '"host=HOST dbname=NAME".'
            ) from None
        self.folder = Path(DEFAULT_FOLDER).absolute()
        sa.event.listen(self.engine, "connect", lambda connection, _: _connections.add(connection))

    @contextmanager
    def lock(self, name: str, wait: float) -> Iterator[None]:
        key = int.from_bytes(hashlib.sha256(f"truegate:{name}".encode()).digest()[:8], signed=True)
        deadline = time.monotonic() + wait
        with self.at_once() as connection:
            while not connection.scalar(sa.select(sa.func.pg_try_advisory_lock(key))):
                if time.monotonic() >= deadline:
                    raise Locked
                time.sleep(0.02)
            try:
                yield
            finally:
                with suppress(DBAPIError):  # With the connection lost, so is the lock.
                    connection.scalar(sa.select(sa.func.pg_advisory_unlock(key)))


def locate(location: str | os.PathLike[str] | None, *, pooled: bool = False) -> Database:
    """The database that `--store`, or else TRUEGATE_STORE, names. Nothing is opened or made.

    A `pooled` one keeps its connections to a server until its engine is disposed of.
    """
    address = os.fspath(location or os.environ.get("TRUEGATE_STORE") or DEFAULT_FOLDER)
    scheme, is_url, _ = address.partition("://")
    if _KEYWORDS.match(address):
        return Postgres(address, pooled)
    if not is_url:
        return Sqlite(Path(os.path.expanduser(address)))  # noqa: PTH111 (never raises)
    if scheme.partition("+")[0] not in ("postgres", "postgresql"):
        raise Refused(f"A store is a folder or a postgresql:// URL, not a {scheme}:// URL.")
    return Postgres(address, pooled)


def check_shared(database: Database, what: str) -> Database:
    if not isinstance(database, Postgres):
        raise Refused(f"{what} needs a PostgreSQL store. Add --store postgresql://user@host/name.")
    return database


def is_passing(error: BaseException) -> bool:
    """Whether the same statement may work later, as after a restart of the server."""
    lost = isinstance(error, DBAPIError) and error.connection_invalidated
    return lost or isinstance(error, sa.exc.OperationalError)


def retry_on_outage(act: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Try again through an outage. `act` must be safe to repeat."""
    deadline = time.monotonic() + _OUTAGE_SECONDS
    while True:
        try:
            return act(*args, **kwargs)
        except DBAPIError as error:
            if not is_passing(error) or time.monotonic() > deadline:
                raise
        time.sleep(0.25)


def describe_failure(error: BaseException) -> str:
    """The cause alone: SQLAlchemy's own text quotes the statement, and with it users' data."""
    cause = error.orig if isinstance(error, DBAPIError) else error
    return (str(cause).splitlines() or [type(cause).__name__])[0]


FAILURES = (sa.exc.SQLAlchemyError, sqlite3.Error, OSError)
