"""A structure's lineage: its start, what came of that, and where each row came from."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from sqlalchemy import Connection, Row, Table, func, select

from storehouse.errors import InputError
from storehouse.store import cluster_tables, tables
from storehouse.store.models import name_of_id
from storehouse.wording import counted

MOST_LISTED = 12  # a gas molecule can be in thousands of reactions


@dataclass
class Lineage:
    """A tree of text. `str()` draws it."""

    text: str
    children: list["Lineage"] = field(default_factory=list)

    def add(self, text: str) -> "Lineage":
        self.children.append(Lineage(text))
        return self.children[-1]

    def lines(self) -> Iterator[str]:
        yield self.text
        for child in self.children:
            branch, rail = ("└─ ", "   ") if child is self.children[-1] else ("├─ ", "│  ")
            for number, line in enumerate(child.lines()):
                yield (rail if number else branch) + line

    def __str__(self) -> str:
        return "\n".join(self.lines())


def trace(connection: Connection, structure_id: int) -> Lineage:
    return Tracer(connection, structure_id).tree()


class Tracer:
    def __init__(self, connection: Connection, asked: int) -> None:
        self.connection, self.asked = connection, asked

    def tree(self) -> Lineage:
        if not 0 < self.asked < 2**63 or not self._rows(tables.structures, id=self.asked):
            raise InputError(f"There is no structure {self.asked}. `storehouse query structures` lists them.")
        line = [self._row(tables.structures, self.asked)]
        while line[0].parent_id is not None:
            line.insert(0, self._row(tables.structures, line[0].parent_id))
        nodes = [self._structure(row) for row in line[:-1]] + [self._with_descendants(line[-1])]
        for parent, child in pairwise(nodes):
            parent.children.append(child)
        return nodes[0]

    def _rows(self, table: Table, limit: int | None = None, **equal: Any) -> list[Row[Any]]:
        columns = [column for column in table.columns if column.name != "weights"]
        statement = select(*columns).filter_by(**equal).order_by(*table.primary_key).limit(limit)
        return list(self.connection.execute(statement))

    def _row(self, table: Table, row_id: int) -> Row[Any]:
        return self._rows(table, id=row_id)[0]

    def _with_descendants(self, row: Row[Any]) -> Lineage:
        node = self._structure(row)
        node.children += map(self._with_descendants, self._rows(tables.structures, parent_id=row.id))
        return node

    def _structure(self, row: Row[Any]) -> Lineage:
        what = f"{row.adsorbate} on a slab" if row.adsorbate else row.kind
        mark = "  <--" if row.id == self.asked else ""
        node = Lineage(f"structure {row.id}: {row.stage}, {row.formula}, {what}{mark}")
        if row.origin == "rebuilt":
            node.add("rebuilt from the clean slab and the site where it ended; not the start that DFT used")
        if row.slab_id and row.parent_id is None:
            slab = self._row(tables.slabs, row.slab_id)
            node.add(f"slab {slab.id}: {slab.alloy}" + (f"({slab.facet})" if slab.facet else ""))
        if row.site_id:
            site = self._row(tables.sites, row.site_id)
            node.add(f"site: {site.label} ({site.elements})")
        if row.model_id:
            node.children.append(self._model(row.model_id))
        if row.task_id and (settings := self._row(tables.tasks, row.task_id).settings):
            node.add(f"settings: {json.dumps(settings)}")
        if row.source_id:
            node.children.append(self._source(row))
        node.add(self._job(row.job_id))
        for relaxation in self._rows(tables.relaxations, structure_id=row.id):
            outcome = "reached" if relaxation.converged else "did not reach"
            node.add(f"relaxation: {outcome} {relaxation.rule}, in {counted(relaxation.force_calls, 'force calls')}")
        node.children += self._search(row)
        node.children += map(self._energy, self._rows(tables.energies, structure_id=row.id))
        for verdict in self._rows(tables.verdicts, structure_id=row.id):
            node.add(f"flagged as {verdict.check_name}: {verdict.reason}")
        for judged in self._rows(tables.classifications, structure_id=row.id):
            outcome = "an outlier" if judged.is_outlier else "not an outlier"
            node.add(
                f"{outcome}: probability {judged.probability:.2f} by {self._name(judged.model_id)}, job {judged.job_id}"
            )
        for failure in self._rows(tables.failures, structure_id=row.id):
            model = self._name(self._row(tables.tasks, failure.task_id).model_id)
            node.add(f"failed under {model} in job {failure.job_id}: {failure.reason}")
        node.children += self._reactions(row.id)
        return node

    def _search(self, row: Row[Any]) -> Iterator[Lineage]:
        for member in self._rows(cluster_tables.minimum_structures, structure_id=row.id):
            yield Lineage(f"minimum {member.minimum_id}: {member.shape}")
        individuals = cluster_tables.individuals
        for first in self._rows(individuals, limit=1, structure_id=row.id):
            times = self.connection.scalar(select(func.count()).where(individuals.c.structure_id == row.id)) or 0
            node = Lineage(f"found by evolution {first.evolution_id}; reached {counted(times, 'times')} in all")
            line = [first]
            while line[-1].parent is not None and len(line) < MOST_LISTED:
                line += self._rows(individuals, evolution_id=first.evolution_id, number=line[-1].parent)
            for each in line:
                parents = [f"individual {n}" for n in (each.parent, each.second_parent) if n is not None]
                origin = " and ".join([*parents, *[f"structure {each.founder_id}"] * bool(each.founder_id)])
                made = each.operator + f" from {origin}" * bool(origin)
                node.add(f"individual {each.number}, generation {each.generation}: {made}, to {each.energy:.4f} eV")
            yield node

    def _energy(self, energy: Row[Any]) -> Lineage:
        spread = "" if energy.uncertainty is None else f" ± {energy.uncertainty:.2f}"
        origin = f"{self._name(energy.model_id)}, job {energy.job_id}"
        node = Lineage(f"{energy.kind} energy: {energy.energy:.4f}{spread} eV by {origin}")
        if energy.uncertainty is not None:
            node.children.append(self._model(energy.model_id))
        if energy.extrapolated:
            node.add("extrapolated: the model never saw this adsorbate with one of these elements")
        for term in self._rows(tables.energy_terms, energy_id=energy.id):
            total = self._row(tables.energies, term.term_id)
            formula = self._row(tables.structures, total.structure_id).formula
            node.add(f"{term.coefficient:+g} × {total.energy:.4f} eV: {formula}, structure {total.structure_id}")
        return node

    def _name(self, model_id: int) -> str:
        return name_of_id(self.connection, model_id)

    def _model(self, model_id: int) -> Lineage:
        model = self._row(tables.models, model_id)
        node = Lineage(f"model: {self._name(model_id)} ({model.kind}, {model.key[:12]})")
        if model.kind == "sites":
            record = model.training
            node.add(
                f"predicts {record.get('method', record['data'][0])}; trained on {counted(record['alloys'], 'alloys')}"
            )
        elif model.training:
            node.add(
                f"trained on {counted(model.training['pairs']['training'], 'pairs')} with seed {model.training['seed']}"
            )
        if model.parent_id:
            node.add("fine-tuned from").children.append(self._model(model.parent_id))
        return node

    def _source(self, row: Row[Any]) -> Lineage:
        source = self._row(tables.sources, row.source_id)
        entry = "" if row.source_index is None else f", entry {row.source_index}"
        node = Lineage(f"source: {source.location}{entry}")
        if source.publication_id:
            publication = self._row(tables.publications, source.publication_id)
            node.add(publication.citation)
            node.add(f"licence: {publication.licence}")
        return node

    def _job(self, job_id: int) -> str:
        job = self._row(tables.jobs, job_id)
        seed = "" if job.seed is None else f", seed {job.seed}"
        when = f"{job.started_at:%Y-%m-%d %H:%M} UTC"
        merge = job.merged_by and self._row(tables.jobs, job.merged_by)
        merged = f", merged from {merge.parameters['other']} by job {merge.id}" if merge else ""
        return f"job {job.id}: {job.kind}, {when}, storehouse {job.code_version}, {job.device}{seed}{merged}"

    def _reactions(self, structure_id: int) -> Iterator[Lineage]:
        terms = tables.reaction_terms
        used = select(terms.c.reaction_id).where(terms.c.structure_id == structure_id, terms.c.coefficient != 0)
        ids = self.connection.scalars(used.distinct().order_by(terms.c.reaction_id).limit(MOST_LISTED + 1)).all()
        for reaction in (self._row(tables.reactions, reaction_id) for reaction_id in ids[:MOST_LISTED]):
            energy = "no energy" if reaction.energy is None else f"{reaction.energy:.3f} eV"
            node = Lineage(f"published reaction {reaction.id}: {reaction.equation}, {energy}")
            for term in self._rows(terms, reaction_id=reaction.id):
                if term.coefficient:
                    where = f"structure {term.structure_id}" if term.structure_id else "not in the source"
                    node.add(f"{term.coefficient:+g} {term.name}: {where}")
            yield node
        if len(ids) > MOST_LISTED:
            yield Lineage("more reactions are in the view reaction_terms")
