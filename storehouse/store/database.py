"""Open a store, give out transactions, and turn the database's errors into ones that name the way out."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from pathlib import Path

from sqlalchemy import Connection, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError, IntegrityError

from storehouse.errors import InputError, StoreError
from storehouse.files import refuse_to_overwrite
from storehouse.store import postgres, sqlite, versions

LOCK_WAIT = 30.0  # seconds
PATIENCE = 900.0  # seconds that a job under way waits for a lock, or for its server to come back

Guard = Callable[[Connection], None]
_patience = ContextVar("patience", default=0.0)
_guards = ContextVar[tuple[tuple["Database", Guard], ...]]("guards", default=())


class MissingStore(StoreError):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.name = name

    def __str__(self) -> str:
        return (
            f"There is no store at {self.name}. Pass --db, or start one with `storehouse screen`, `enumerate`, "
            "`evolve` or `ingest`."
        )


class Database:
    """`path` is None for a store on a server. `name` is fit for messages: it holds no password."""

    def __init__(self, location: str | os.PathLike[str], create: bool) -> None:
        location = os.fspath(location)
        self.path = _sqlite_path(location)
        if self.path:
            self.name, self._engine = str(self.path), sqlite.make_engine(self.path, LOCK_WAIT)
        else:
            url = postgres.parse_url(location)
            self.name, self._engine = postgres.public_name(url), postgres.make_engine(url)
        self._revision: str | None = None
        revision = None
        if create or not self.path or self.path.is_file():
            with self.reading() as connection:
                revision = versions.read_revision(connection, self.name, self.path)
        if revision is None and not create:
            raise MissingStore(self.name)
        if revision != versions.newest_revision():
            # SQLite alters a table by rebuilding it, which foreign keys would forbid half way.
            with self.writing(checks_links=False) as connection:
                versions.migrate(connection, self.name, self.path)
        self._revision = versions.newest_revision()

    def is_file(self, path: Path) -> bool:
        """Whether `path` is the store itself."""
        return self.path is not None and path.exists() and path.samefile(self.path)

    def check_output(self, path: Path, force: bool) -> None:
        """Refuse to write over the store itself or, without `force`, over any file."""
        if self.is_file(path):
            raise InputError(f"{path} is the store itself. Choose another name.")
        if not force:
            refuse_to_overwrite(path)

    @contextmanager
    def patiently(self) -> Iterator[None]:
        """For a job that has work to lose. It holds for this thread alone."""
        token = _patience.set(PATIENCE)
        try:
            yield
        finally:
            _patience.reset(token)

    @contextmanager
    def guarded(self, guard: Guard) -> Iterator[None]:
        """`guard` opens each of this thread's write transactions, and may refuse it."""
        token = _guards.set((*_guards.get(), (self, guard)))
        try:
            yield
        finally:
            _guards.reset(token)

    def reading(self) -> AbstractContextManager[Connection]:
        """A transaction that sees one state of the store."""
        return self._transaction(writes=False)

    def writing(self, checks_links: bool = True) -> AbstractContextManager[Connection]:
        """A transaction that commits whole or not at all. No other one writes meanwhile, on either engine.

        Without `checks_links`, SQLite takes the caller's word for the foreign keys.
        """
        return self._transaction(True, checks_links)

    @contextmanager
    def _transaction(self, writes: bool, checks_links: bool = True) -> Iterator[Connection]:
        try:
            with self._begin(writes, checks_links) as connection:
                if writes:
                    self._admit(connection)
                yield connection
                connection.commit()
        except IntegrityError:
            raise
        except DBAPIError as error:
            explained = (sqlite if self.path else postgres).explain(error.orig or error)
            # A driver's error can quote what it connected with.
            raise StoreError(f"{self.name} {explained}.") from (error if self.path else None)

    def _admit(self, connection: Connection) -> None:
        """Nothing is held between transactions, so anything may have befallen the store since the last."""
        if self._revision and (revision := versions.stored_revision(connection)) != self._revision:
            raise StoreError(
                f"{self.name} has changed to format {revision} since it was opened. Run the command again, with a "
                "storehouse that reads it; committed rows are safe."
            )
        for database, guard in _guards.get():
            if database is self:
                guard(connection)

    def _begin(self, writes: bool, checks_links: bool) -> Connection:
        deadline = time.monotonic() + _patience.get()
        while True:
            try:
                return self._try_to_begin(writes, checks_links)
            except DBAPIError as error:
                is_passing = sqlite.is_passing if self.path else postgres.is_passing
                if time.monotonic() > deadline or not is_passing(error.orig or error):
                    raise
            time.sleep(0.5)

    def _try_to_begin(self, writes: bool, checks_links: bool) -> Connection:
        connection = self._engine.connect()
        try:
            if self.path:
                sqlite.begin(connection, writes, checks_links, _patience.get())
            else:
                postgres.begin(connection, writes, LOCK_WAIT)
        except BaseException:
            connection.close()
            raise
        return connection


def _sqlite_path(location: str) -> Path | None:
    """None for a PostgreSQL URL."""
    if re.match(r"postgres(ql)?(\+\w+)?://", location, re.IGNORECASE):
        return None
    if re.search(r"(^|/)postgres(ql)?(\+\w+)?:|\bpassword\s*=", location, re.IGNORECASE):
        raise StoreError("A store on a server is named by a URL, as a string: postgresql://USER@HOST:PORT/DATABASE.")
    if "://" in location:
        try:
            url = make_url(location)
        except (ArgumentError, ValueError):
            url = None
        if url is None or url.get_backend_name() != "sqlite" or not url.database:
            raise StoreError("A store is a path, sqlite:///PATH or postgresql://USER@HOST:PORT/DATABASE.")
        location = url.database
    return Path(location).expanduser().absolute()
