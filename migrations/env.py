"""Alembic's entry point. The caller opens the connection and owns the transaction."""

from alembic import context

from storehouse.store.columns import Json
from storehouse.store.tables import metadata
from storehouse.store.versions import VERSION_TABLE

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    version_table=VERSION_TABLE,
    render_as_batch=True,
    render_item=lambda _, item, __: "sa.Text()" if isinstance(item, Json) else False,
    transactional_ddl=True,
)
with context.begin_transaction():
    context.run_migrations()
