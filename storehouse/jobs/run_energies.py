"""Give the runs that were just ingested their adsorption energies."""

from dataclasses import replace

from storehouse.jobs.catalogue import NamedModel
from storehouse.jobs.runner import Job
from storehouse.records import Report
from storehouse.store.models import StoredModel, find_model, name_of_id
from storehouse.store.runs import jobs_with_references, scoring_failures


def score_runs(job: Job, method: StoredModel, is_awaited: bool) -> None:
    """A missing reference is noted, and is no failure of the ingest: it may just not have finished yet.

    Many studies have no gases at all, so those are not told of each structure, unless its energy `is_awaited`.
    """
    with job.database.reading() as connection:
        name = name_of_id(connection, method.id)
        model = find_model(connection, name)
        has_gases = jobs_with_references(connection, method.id, ["molecule"])
        brought = jobs_with_references(connection, method.id, ["molecule", "slab"])
        failed = scoring_failures(connection, method.id)
    assert model
    # A publication's energies carry its authors' corrections, and computed ones would take their place.
    if "publication" in model.settings or not (has_gases or is_awaited or failed):
        return
    from storehouse.jobs.score import score_pending

    retry = job.id in brought or any(row.job_id < max(brought, default=0) for row in failed)
    scoring = replace(job, report=Report())
    score_pending(scoring, NamedModel(name, model), None, retry, only_own=True)
    job.report.added.update(scoring.report.added)
    with job.database.reading() as connection:
        for row in scoring_failures(connection, method.id):
            lacking = row.reason.partition("; ingest it")[0]
            job.report.notes[f"structures have no adsorption energy yet, see the view `failures`: {lacking}"] = (
                row.structures
            )
