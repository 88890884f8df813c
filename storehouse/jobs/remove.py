"""Remove a job's results, after showing what will go."""

from collections import Counter
from dataclasses import dataclass, replace

from storehouse.errors import InputError, StoreError
from storehouse.store import columnar, jobs, removing
from storehouse.store.database import Database
from storehouse.store.links import by_noun
from storehouse.wording import agreeing, counted, listed


@dataclass(frozen=True)
class Removal:
    job: str  # its number, kind and start
    rows: Counter[str]  # by table, like the next
    restored: Counter[str]  # those that it had changed or replaced
    notes: Counter[str]
    is_done: bool = False

    @property
    def is_empty(self) -> bool:
        return not (self.rows or self.restored)

    def __str__(self) -> str:
        if self.is_empty:
            return f"Nothing is left to remove of {self.job}."
        lines = [
            f"{'Removed' if self.is_done else 'This will remove'} the results of {self.job}, and what came of them:"
        ]
        lines += [f"{count:>12,} {agreeing(count, noun)}" for noun, count in by_noun(self.rows).most_common()]
        if self.restored:
            lines.append(f"Put back as before: {listed(by_noun(self.restored))}")
        return "\n".join([*lines, *(f"Note: {counted(count, note)}" for note, count in self.notes.items())])


def remove(database: Database, job_id: int, confirmed: "bool | Removal") -> Removal:
    """What is shown comes from doing it and rolling back, so it is exactly what would go."""
    with database.writing() as connection:
        if not (job := removing.find_job(connection, job_id)):
            raise InputError(f"There is no job {job_id}. `storehouse query jobs` lists them.")
        if alive := jobs.running_jobs(connection)[0]:
            raise StoreError(
                f"Job {alive[0].id} ({alive[0].kind}, on {alive[0].host}) is running, and may be using these rows. "
                "Wait for it or stop it; nothing was removed."
            )
        jobs.bury_the_dead(connection)
        run = removing.Removal(connection, job_id)
        run.run()
        plan = Removal(
            f"job {job_id} ({job.kind}, {job.started_at:%Y-%m-%d %H:%M} UTC)", run.removed, +run.restored, run.notes
        )
        if isinstance(confirmed, Removal) and plan != confirmed:
            raise StoreError("The store has changed since you were shown what would go. Nothing was removed.")
        if not confirmed or plan.is_empty:
            connection.rollback()
            return plan
        done = replace(plan, is_done=True)
        jobs.end_job(
            connection, jobs.start_job(connection, "remove", {"job": job_id}, None, "cpu"), "finished", str(done)
        )
    columnar.forget(database)  # no answer depends on this, but what was removed should not linger there
    return done
