"""Give each generated adsorption structure its probability of being an outlier."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import methodcaller
from typing import Any

from ase.data import atomic_numbers
from sqlalchemy import Connection, Row

from storehouse.devices import check_device_name
from storehouse.geometry.lattice import displacements
from storehouse.jobs.catalogue import choose_model
from storehouse.jobs.runner import Failure, begin_task, run_pending, running
from storehouse.jobs.workers import Workers, host, used_device
from storehouse.records import Model, Report
from storehouse.store import trust, work
from storehouse.store.codec import decode_batch, decode_structure
from storehouse.store.database import Database
from storehouse.store.structures import load_positions


def classify(
    database: Database, model: str, device: str, retry_failed: bool, progress: bool, workers: Workers | None
) -> Report:
    check_device_name(device)
    name, chosen = choose_model(database, model, "classifier")
    with database.reading() as connection:
        is_idle = not retry_failed and work.is_done(connection, "classify", chosen.key, {}, trust.unclassified)
    classifier = None if is_idle else host(partial(_load, chosen, device), workers)
    threshold = chosen.settings["threshold"]
    known = {atomic_numbers[symbol] for symbol in chosen.settings["elements"]}

    def compute(call: Callable[..., Any], rows: Sequence[Row[Any]]) -> list[tuple[int, float] | Failure]:
        generated = decode_batch(rows)
        with database.reading() as connection:
            starts = generated.moved_to(load_positions(connection, [row.parent_id for row in rows]))
        moves = displacements(starts, generated.positions)
        probabilities = call(methodcaller("probabilities", generated, moves)).tolist()
        return [
            (row.id, probability) if known.issuperset(row.numbers) else refusal(row)
            for row, probability in zip(rows, probabilities, strict=True)
        ]

    def refusal(row: Row[Any]) -> Failure:
        unknown = ", ".join(sorted(decode_structure(row).composition.keys() - chosen.settings["elements"]))
        return Failure(f"{name} never saw {unknown}; teach one with `train classifier`")

    parameters = {"model": name, "retry_failed": retry_failed}
    with running(database, "classify", parameters, progress, None, used_device(classifier), workers) as job:
        stored, task = begin_task(job, "classify", chosen, name, {}, retry_failed)

        def append(connection: Connection, results: Sequence[tuple[int, float]]) -> None:
            trust.add_classifications(connection, results, stored, threshold, job.id)
            job.report.added[f"classifications by {name}"] += len(results)
            job.report.flagged.update("outlier" for _, probability in results if probability >= threshold)

        if classifier:
            pending = trust.unclassified(stored, task)
            run_pending(job, task, pending, partial(compute, classifier.call), append, "Classifying")
    return job.report


def _load(model: Model, device: str) -> Any:
    from storehouse.models.classifier import Classifier  # PyTorch takes seconds to load

    return Classifier.load(model, device)
