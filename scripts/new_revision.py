"""Draft the migration up to `storehouse.store.tables`: new_revision.py "What changed"."""

import sys

from alembic import command
from sqlalchemy import create_engine

from storehouse.store.versions import alembic_config, known_revisions

with create_engine("sqlite://").begin() as connection:
    config = alembic_config(connection)
    command.upgrade(config, "head")
    command.revision(config, sys.argv[1], autogenerate=True, rev_id=f"{len(known_revisions()) + 1:04}")
