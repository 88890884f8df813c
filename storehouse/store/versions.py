"""Tell new, older, newer, damaged and foreign files apart, and migrate the older ones."""

import sqlite3
import sys
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Connection, text

import storehouse.migrations
from storehouse.errors import StoreError

if TYPE_CHECKING:
    from alembic.config import Config

MIGRATIONS = Path(storehouse.migrations.__file__).parent
VERSION_TABLE = "storehouse_version"
CHECKED_ON_OPENING = 256 * 2**20  # bytes; past this, reading every page would be felt


def known_revisions() -> list[str]:
    """From the file names, because importing Alembic would slow every command."""
    return sorted(path.name[:4] for path in (MIGRATIONS / "versions").glob("[0-9][0-9][0-9][0-9]_*.py"))


def newest_revision() -> str:
    return known_revisions()[-1]


def read_revision(connection: Connection, path: Path) -> str | None:
    """None for an empty database. Refuses a file that must not be touched."""
    names = connection.scalars(text("SELECT name FROM sqlite_master")).all()
    if not names:
        return None
    if VERSION_TABLE not in names:
        hint = " To load an ASE or cathub database, use `storehouse ingest`." if "systems" in names else ""
        raise StoreError(f"{path} is another program's database, not a storehouse store.{hint}")
    revision = connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}"))
    if revision is None:
        raise StoreError(f"{path} is damaged: it has no format version. Restore it from a backup.")
    if revision not in known_revisions():
        raise StoreError(
            f"{path} was written by a newer storehouse (format {revision}; this one reads up to "
            f"{newest_revision()}). Upgrade storehouse to open it."
        )
    if path.stat().st_size <= CHECKED_ON_OPENING and connection.scalar(text("PRAGMA quick_check(1)")) != "ok":
        raise StoreError(f"{path} is damaged. Restore it from a backup; it has not been changed.")
    return revision


def migrate(connection: Connection, path: Path) -> None:
    """Bring the store up to date inside the caller's write transaction."""
    from alembic import command

    # Another process may have got here first.
    revision = read_revision(connection, path)
    if revision == newest_revision():
        return
    if revision is not None:
        backup = _back_up(path, revision)
        print(f"Migrating {path} to format {newest_revision()}. Its backup is {backup}.", file=sys.stderr)
    command.upgrade(alembic_config(connection), "head")
    if connection.execute(text("PRAGMA foreign_key_check")).first():
        raise StoreError(f"{path} has rows that point at missing rows, so it was not migrated.")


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
        # Through SQLite: closing a plain file handle on the store would drop this process's locks.
        with closing(sqlite3.connect(path)) as source, closing(sqlite3.connect(partial)) as target:
            source.backup(target)
    except sqlite3.Error as error:
        partial.unlink(missing_ok=True)
        raise StoreError(f"{path} needs migrating, but the backup {backup} cannot be written: {error}.") from error
    return partial.rename(backup)
