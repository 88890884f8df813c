"""Tell new, older, newer, damaged and foreign stores apart, and migrate the older ones."""

import sqlite3
import sys
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Connection, inspect, text

import storehouse.migrations
from storehouse.errors import StoreError
from storehouse.store import sqlite, stamps

if TYPE_CHECKING:
    from alembic.config import Config

MIGRATIONS = Path(storehouse.migrations.__file__).parent
VERSION_TABLE = "storehouse_version"
CHECKED_ON_OPENING = 32 * 2**20  # bytes; past this, reading every page would be felt


def known_revisions() -> list[str]:
    """From the file names, because importing Alembic would slow every command."""
    return sorted(path.name[:4] for path in (MIGRATIONS / "versions").glob("[0-9][0-9][0-9][0-9]_*.py"))


def newest_revision() -> str:
    return known_revisions()[-1]


def stored_revision(connection: Connection) -> str | None:
    return connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}"))


def read_revision(connection: Connection, name: str, path: Path | None) -> str | None:
    """None for an empty database. Refuses a file that must not be touched."""
    names = inspect(connection).get_table_names()
    if not names:
        return None
    if VERSION_TABLE not in names:
        hint = " To load an ASE or cathub database, use `storehouse ingest`." if "systems" in names else ""
        raise StoreError(f"{name} is another program's database, not a storehouse store.{hint}")
    revision = stored_revision(connection)
    if revision is None:
        raise StoreError(f"{name} is damaged: it has no format version. Restore it from a backup.")
    if revision not in known_revisions():
        raise StoreError(
            f"{name} was written by a newer storehouse (format {revision}; this one reads up to "
            f"{newest_revision()}). Upgrade storehouse to open it."
        )
    is_small = path and path.stat().st_size <= CHECKED_ON_OPENING
    if is_small and connection.scalar(text("PRAGMA quick_check(1)")) != "ok":
        raise StoreError(f"{name} is damaged. Restore it from a backup; it has not been changed.")
    return revision


def migrate(connection: Connection, name: str, path: Path | None) -> None:
    """Bring the store up to date inside the caller's write transaction."""
    from alembic import command

    # Another process may have got here first.
    revision = read_revision(connection, name, path)
    if revision == newest_revision():
        return
    if revision is not None:
        backup = (
            f" Its backup is {_back_up(path, revision)}."
            if path
            else " If that fails, nothing changes; no copy is made."
        )
        print(f"Migrating {name} to format {newest_revision()}.{backup}", file=sys.stderr)
    stamps.uninstall(connection)
    command.upgrade(alembic_config(connection), "head")
    stamps.install(connection)
    if path and connection.execute(text("PRAGMA foreign_key_check")).first():
        raise StoreError(f"{name} has rows that point at missing rows, so it was not migrated.")


def alembic_config(connection: Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    return config


def _back_up(path: Path, revision: str) -> Path:
    names = (f"{path.name}.format-{revision}{f'-{number}' if number else ''}.bak" for number in count())
    backup = next(candidate for candidate in map(path.with_name, names) if not candidate.exists())
    partial = backup.with_suffix(".partial")
    try:
        sqlite.copy_file(path, partial)
    except (sqlite3.Error, OSError) as error:
        partial.unlink(missing_ok=True)
        raise StoreError(f"{path} needs migrating, but the backup {backup} cannot be written: {error}.") from error
    return partial.rename(backup)
