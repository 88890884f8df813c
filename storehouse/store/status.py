"""A few counts that say where a store stands."""

from functools import partial

from sqlalchemy import Connection, func, select

from storehouse.store import cluster_tables, tables, trust, work
from storehouse.store.jobs import running_jobs
from storehouse.store.models import model_name
from storehouse.store.rows import row_count
from storehouse.store.sources import IS_CURRENT
from storehouse.vocabulary import SHIPPED, STAGES


def read_status(connection: Connection, shipped_key: str) -> dict[str, int]:
    rows = partial(row_count, connection)
    stage = tables.structures.c.stage
    stages = dict(connection.execute(select(stage, func.count()).group_by(stage)).all())
    counts = {f"{name} structures": stages.get(name, 0) for name in STAGES}
    counts["flagged structures"] = work.count(connection, trust.flagged_ids(connection))
    counts["failures"] = rows(tables.failures)
    counts["published reactions"] = work.count(connection, select(tables.reactions.c.id).where(IS_CURRENT))
    counts |= {
        table.name: rows(table) for table in (tables.slabs, tables.sites, tables.energies, tables.models, tables.jobs)
    }

    counts |= {table.name: rows(table) for table in (cluster_tables.evolutions, cluster_tables.minima)}

    counts["running jobs"] = len(running_jobs(connection)[0])
    counts["unfinished trainings"] = rows(tables.checkpoints)
    return counts | _pending(connection, shipped_key, counts["initial structures"])


def _pending(connection: Connection, shipped_key: str, starts: int) -> dict[str, int]:
    """For each bridge, the starts that a plain `generate --pending` would take up."""
    models, tasks = tables.models, tables.tasks
    bridges = select(models.c.id, models.c.key, model_name(models.c.id)).where(models.c.kind == "bridge")
    pending = {f"pending for {SHIPPED}": starts}
    for model_id, key, name in connection.execute(bridges).all():
        own = connection.execute(select(tasks).where(tasks.c.model_id == model_id, tasks.c.kind == "generate"))
        task = next((task for task in own.all() if not task.settings), None)
        left = starts if task is None else work.count(connection, work.starts_without_result(task.id))
        pending[f"pending for {SHIPPED if key == shipped_key else name}"] = left
    return pending
