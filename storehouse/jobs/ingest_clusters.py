"""Add the user's own clusters to the store's minima."""

import json
from collections import defaultdict
from collections.abc import Sequence

from storehouse.errors import InputError
from storehouse.geometry.clusters import System, isolated, survey
from storehouse.jobs.ingest import method_of_frames, readable_chunks
from storehouse.jobs.minimum_finder import Find, MinimumFinder
from storehouse.jobs.runner import running
from storehouse.progress import progress_bar
from storehouse.records import Report, Skip
from storehouse.sources.given import Structures, input_name
from storehouse.store.codec import structure_key
from storehouse.store.database import Database
from storehouse.store.models import checked_name
from storehouse.store.sources import add_source
from storehouse.store.structures import NewStructure, known_ids


def ingest_clusters(
    database: Database, inputs: Sequence[Structures], method: str | None, file_format: str | None, progress: bool
) -> Report:
    method = None if method is None else checked_name(method)
    parameters = {"inputs": [input_name(given) for given in inputs], "method": method}
    finders: dict[str, MinimumFinder] = {}
    with (
        running(database, "ingest clusters", parameters, progress) as job,
        progress_bar("Ingesting", None, " clusters", progress) as bar,
    ):
        for given in inputs:
            for source, frames in readable_chunks(job, given, "relaxed", file_format):
                by_system: dict[str, dict[str, Find]] = defaultdict(dict)
                for frame in frames:
                    try:
                        system = System.of(cluster := isolated(frame.structure))
                        if json.loads(frame.info or "{}").get("charge") not in (None, 0, "0"):
                            raise InputError("It is charged, and the energy models see only neutral clusters.")
                    except InputError as error:
                        job.report.fail(Skip(f"{input_name(given)}, frame {frame.index}", str(error)))
                        continue
                    finders.setdefault(system.name, MinimumFinder(system, job))
                    found = survey(cluster.positions, system.radii(cluster.numbers))
                    key = structure_key(
                        frame.structure, "cluster", method, frame.energy, frame.constraints, frame.info, frame.arrays
                    )
                    new = NewStructure(
                        key, frame, "relaxed", "ingested", "cluster", verdicts=found.verdicts(cluster.numbers)
                    )
                    job.report.known["clusters"] += key in by_system[system.name]
                    by_system[system.name].setdefault(key, Find(new, cluster, found))

                with database.writing() as connection:
                    for name, finds in by_system.items():
                        known = known_ids(connection, list(finds))
                        job.report.known["clusters"] += len(known)
                        if fresh := [find for key, find in finds.items() if key not in known]:
                            source_id = add_source(connection, source, job.id)
                            model = method_of_frames(connection, job, source, frames, method)
                            for find in fresh:
                                find.new.source_id, find.new.model_id = source_id, model.id if model else None
                            job.report.added["clusters"] += len(fresh)
                            finders[name].store(connection, fresh, model, keep_repeats=True)
                bar.update(len(frames))
    return job.report
