"""A store on a PostgreSQL server. Its writers take turns, as SQLite's do."""

import re
from datetime import datetime
from typing import Any

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, event, make_url, text
from sqlalchemy.exc import ArgumentError

from storehouse.errors import StoreError, hide_passwords

SILENCE = "10min"  # after which the server drops a writer, whose machine may have frozen with the lock held
_WRITERS = 0x53544F52  # with the schema's number, the key of the advisory lock
_CONNECTION = {"connect_timeout": "15", "keepalives_idle": "60", "application_name": "storehouse"}

# By the start of the SQLSTATE.
_ADVICE = {
    "55P03": "is locked by another process. Wait for that process, then run the command again",
    "53100": "is on a full disk. Free some space and run the command again; committed rows are safe",
    "42501": "does not let this user do that. Ask its owner for the right",
    "25006": "is read-only",
    "XX": "is damaged. Restore it from a backup",
}
_LOST = "cannot be reached. Check the server and the URL, then run the command again; committed rows are safe"


def parse_url(location: str) -> URL:
    try:
        url = make_url(location)
    except (ArgumentError, ValueError):
        url = None
    # A stray @ or / would put part of a password where messages show the host or the database.
    if (
        url is None
        or re.search("[@/]", url.host or "")
        or "@" in (url.database or "") + "".join(url.query)
        or re.match(r"\d+(/[^?]*)?\?\w+=", url.password or "")  # the port and options, up to an @ in one of them
    ):
        raise StoreError(
            "The store's URL is malformed. Give postgresql://USER@HOST:PORT/DATABASE, and write @ and / in a "
            "password as %40 and %2F."
        )
    return url.set(drivername="postgresql+psycopg")


def public_name(url: URL) -> str:
    """With only the parts that say where the store is."""
    where = {name: url.query[name] for name in ("host", "port", "dbname", "service", "options") if name in url.query}
    return URL.create("postgresql", url.username, None, url.host, url.port, url.database, where).render_as_string()


def make_engine(url: URL) -> Engine:
    defaults = {name: value for name, value in _CONNECTION.items() if name not in url.query}
    try:
        # No pool: hundreds of workers can share a server's few connections, and none outlives a restart.
        engine = create_engine(url, poolclass=NullPool, connect_args=defaults | {"client_encoding": "utf8"})
    except ImportError:
        raise StoreError("PostgreSQL needs psycopg. Install storehouse with its extra: [postgresql].") from None
    except ArgumentError as error:
        raise StoreError(f"The store's URL is malformed: {error}") from None

    @event.listens_for(engine, "before_cursor_execute", retval=True)
    def clean(_: Any, __: Any, statement: str, parameters: Any, *___: Any) -> tuple[str, Any]:
        return statement, _cleaned(parameters)

    return engine


def _cleaned(parameters: Any) -> Any:
    if isinstance(parameters, dict):
        return {name: storable(value) for name, value in parameters.items()}
    return [_cleaned(each) if isinstance(each, dict) else storable(each) for each in parameters]


def storable(value: Any) -> Any:
    """PostgreSQL's text cannot hold NUL, so it gets NUL's symbol. NaN becomes NULL, as in SQLite."""
    if isinstance(value, str):
        return value.replace("\0", "\N{SYMBOL FOR NULL}")
    return None if isinstance(value, float) and value != value else value


def begin(connection: Connection, writes: bool, wait: float) -> None:
    level = "READ COMMITTED" if writes else "REPEATABLE READ READ ONLY"
    setup = f"SET TRANSACTION ISOLATION LEVEL {level}; SET LOCAL lock_timeout = {max(1, round(wait * 1000))}"
    if writes:
        # One writer at a time is what lets a job read, match and then insert, and makes ids rise with commits.
        schema = "SELECT oid::int FROM pg_namespace WHERE nspname = current_schema()"
        setup += f"; SET LOCAL idle_in_transaction_session_timeout = '{SILENCE}'"
        setup += f"; SELECT pg_advisory_xact_lock({_WRITERS}, ({schema}))"
    connection.exec_driver_sql(setup)


def clock(connection: Connection) -> datetime:
    return connection.execute(text("SELECT clock_timestamp() AT TIME ZONE 'UTC'")).scalar_one()


def is_passing(error: BaseException) -> bool:
    """Whether waiting may help: the lock is taken, or the server is away."""
    return _advice(error) in (_LOST, _ADVICE["55P03"])


def _advice(error: BaseException) -> str:
    state = getattr(error, "sqlstate", None) or ""
    if "authentication failed" in str(error) or "no password supplied" in str(error):
        return "refused the login. Give the password in ~/.pgpass, PGPASSWORD or the URL"
    if re.search(r'database ".*" does not exist', str(error)):
        return "does not exist. Create the database with `createdb`"
    if type(error).__name__ == "OperationalError" if not state else state.startswith(("08", "57P", "53300", "25P03")):
        return _LOST
    return next((advice for code, advice in _ADVICE.items() if state.startswith(code)), "cannot be used")


def explain(error: BaseException) -> str:
    first_line = hide_passwords(str(error)).strip().partition("\n")[0]
    return f"{_advice(error)} ({first_line})"
