"""Generate a relaxed structure for each pending start."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from sqlalchemy import Connection, Row

from storehouse.devices import check_device_name
from storehouse.errors import InputError
from storehouse.geometry.checks import Verdict, check_structures
from storehouse.geometry.layout import VACUUM, find_layout
from storehouse.geometry.neighbours import nearest_neighbours
from storehouse.geometry.structures import Batch, Structure
from storehouse.hashing import content_key
from storehouse.jobs.catalogue import choose_model
from storehouse.jobs.runner import Failure, Job, begin_task, run_pending, running
from storehouse.jobs.workers import Workers, host, used_device
from storehouse.models.coverage import traits
from storehouse.records import Frame, Model, Report, Site
from storehouse.store import work
from storehouse.store.codec import decode_structure
from storehouse.store.database import Database
from storehouse.store.models import StoredModel
from storehouse.store.slabs import link_sites
from storehouse.store.structures import NewStructure, add_structures
from storehouse.surfaces.sites import assign_sites

if TYPE_CHECKING:
    from storehouse.models.bridge import Bridge

OVERLAP = 0.5  # Å; shorter than any bond
MOST_SAMPLES = 1000

Generated = tuple[NewStructure, Site | None]


def generate(
    database: Database,
    model: str,
    noise: float,
    samples: int,
    seed: int,
    device: str,
    retry_failed: bool,
    progress: bool,
    workers: Workers | None,
) -> Report:
    if not 0 <= noise <= 1:
        raise InputError(f"The noise level must be between 0 and 1, not {noise}.")
    if not 1 <= samples <= MOST_SAMPLES:
        raise InputError(f"The number of samples must be between 1 and {MOST_SAMPLES}, not {samples}.")
    if samples > 1 and not noise:
        raise InputError("Without noise every sample is the same. Add a noise level, such as --noise 0.5.")
    check_device_name(device)
    name, chosen = choose_model(database, model, "bridge")
    elements, coverage = set(chosen.settings["elements"]), set((chosen.training or {})["coverage"])
    parameters = {"model": name, "noise": noise, "samples": samples, "retry_failed": retry_failed}
    each_sample = [{"noise": float(noise), "seed": seed, "sample": each} if noise else {} for each in range(samples)]
    with database.reading() as connection:
        is_idle = not retry_failed and all(
            work.is_done(connection, "generate", chosen.key, each, lambda _, task: work.starts_without_result(task.id))
            for each in each_sample
        )
    bridge = None if is_idle else host(partial(_load, chosen, device), workers)

    with running(
        database, "generate", parameters, progress, seed if noise else None, used_device(bridge), workers
    ) as job:
        for settings in each_sample:
            stored, task = begin_task(job, "generate", chosen, name, settings, retry_failed)
            if bridge:
                compute = partial(bridge.call, _Generator(task, stored, name, elements, coverage, noise).compute)
                append = partial(_append, job, name)
                run_pending(job, task, work.starts_without_result(task.id), compute, append, "Generating")
    return job.report


def _load(model: Model, device: str) -> "Bridge":
    from storehouse.models.loading import load_bridge  # PyTorch takes seconds to load

    return load_bridge(model, device)


@dataclass
class _Generator:
    task: work.Task
    model: StoredModel
    name: str
    elements: set[str]
    coverage: set[str]
    noise: float

    def compute(self, bridge: "Bridge", rows: Sequence[Row[Any]]) -> list[Generated | Failure]:
        starts = [decode_structure(row) for row in rows]
        refusals = self._refusals(rows, starts)
        accepted = [index for index, refusal in enumerate(refusals) if refusal is None]
        results = iter(
            self._relax(bridge, [rows[i] for i in accepted], Batch.of([starts[i] for i in accepted]))
            if accepted
            else []
        )
        return [Failure(refusal) if refusal else next(results) for refusal in refusals]

    def _refusals(self, rows: Sequence[Row[Any]], starts: Sequence[Structure]) -> list[str | None]:
        batch = Batch.of(starts)
        nearest = nearest_neighbours(batch, np.arange(len(batch.numbers)), 1, OVERLAP).distances[:, 0]
        overlaps = batch.max(nearest < OVERLAP)

        def refusal(index: int) -> str | None:
            if unknown := sorted(starts[index].composition.keys() - self.elements):
                return f"{self.name} never saw {', '.join(unknown)}; teach it with `train bridge --from`"
            if rows[index].kind not in ("adsorbate", "slab"):
                return f"it is a {rows[index].kind}, not a periodic slab with {VACUUM:g} Å or more of vacuum"
            return f"two of its atoms are less than {OVERLAP} Å apart" if overlaps[index] else None

        return [refusal(index) for index in range(len(rows))]

    def _relax(self, bridge: "Bridge", rows: Sequence[Row[Any]], starts: Batch) -> list[Generated]:
        keys = [content_key(row.key, self.task.key) for row in rows]
        layout = find_layout(starts)
        positions = bridge.generate(starts, layout, self.noise, seeds=[int(key, 16) for key in keys])
        if not np.isfinite(positions).all():
            raise ValueError("the bridge gave coordinates that are not finite")
        for index, row in enumerate(rows):
            if row.constraints:
                # ASE's input and output modules take a while to import, and few starts need them.
                from storehouse.sources.atoms import constrain

                atoms = starts.span(index)
                positions[atoms] = constrain(Frame(starts[index], constraints=row.constraints), positions[atoms])

        needed = traits(starts, layout, [row.adsorbate for row in rows], [row.facet for row in rows])
        ends = starts.moved_to(positions)
        layout = find_layout(ends, layout.adsorbate)
        results = []
        for row, key, end, own, verdicts, site in zip(
            rows,
            keys,
            ends,
            needed,
            check_structures(ends, layout, starts),
            assign_sites(ends, layout),
            strict=True,
        ):
            if unseen := sorted(own - self.coverage):
                verdicts.append(Verdict("uncovered", f"{self.name} never trained on {'; '.join(unseen)}"))
            stage = "sampled" if self.noise else "generated"
            new = NewStructure(
                key, Frame(end), stage, "computed", row.kind, row.adsorbate, row.slab_id, verdicts=verdicts
            )
            new.parent_id, new.model_id, new.task_id = row.id, self.model.id, self.task.id
            results.append((new, site))
        return results


def _append(job: Job, name: str, connection: Connection, results: Sequence[Generated]) -> None:
    link_sites(connection, results, job.id)
    for new, _ in results:
        job.report.added[f"{new.stage} structures by {name}"] += 1
        job.report.flagged.update(verdict.check for verdict in new.verdicts)
    add_structures(connection, [new for new, _ in results], job.id)
