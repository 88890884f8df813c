"""Adsorption energies, the totals that they are made of, and those to learn from."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import Connection, Select, exists, func, select, true

from storehouse.hashing import content_key
from storehouse.store import tables
from storehouse.store.models import StoredModel, model_name
from storehouse.store.rows import append, chunked, find_or_insert
from storehouse.store.sources import IS_CURRENT
from storehouse.store.structures import GEOMETRY, PASSED_CHECKS
from storehouse.store.work import has_not_failed

_structures, _energies = tables.structures, tables.energies


class Total(NamedTuple):
    id: int  # of the energy's row
    energy: float


@dataclass(frozen=True)
class Adsorption:
    structure_id: int
    structure_key: str
    energy: float
    uncertainty: float | None = None
    extrapolated: bool = False
    terms: Sequence[tuple[float, Total]] = ()  # each with its coefficient


def without_energy(model: StoredModel, task_id: int, stages: Sequence[str], only_own: bool = False) -> Select[Any]:
    """Adsorbate structures that a task has yet to score; with `only_own`, just those that its model relaxed."""
    own = (_energies.c.structure_id == _structures.c.id) & (_energies.c.model_id == model.id)
    return select(_structures.c.id).where(
        _structures.c.stage.in_(stages),
        _structures.c.kind == "adsorbate",
        _structures.c.model_id == model.id if only_own else true(),
        ~exists().where(own, _energies.c.kind == "adsorption"),
        has_not_failed(task_id),
    )


def count_bare_starts(connection: Connection) -> int:
    """Adsorbate starts that nothing has relaxed, or failed to."""
    result, failures = _structures.alias(), tables.failures
    statement = select(func.count()).where(
        _structures.c.stage == "initial",
        _structures.c.kind == "adsorbate",
        ~exists().where(result.c.parent_id == _structures.c.id),
        ~exists().where(
            failures.c.structure_id == _structures.c.id,
            failures.c.task_id == tables.tasks.c.id,
            tables.tasks.c.kind == "generate",
        ),
    )
    return connection.scalar(statement) or 0


def adsorption_key(structure_key: str, model_key: str) -> str:
    return content_key(structure_key, model_key, "adsorption")


def add_adsorption_energies(
    connection: Connection, results: Sequence[Adsorption], model: StoredModel, job_id: int
) -> None:
    rows = [
        {name: getattr(result, name) for name in ("structure_id", "energy", "uncertainty", "extrapolated")}
        | {
            "key": adsorption_key(result.structure_key, model.key),
            "model_id": model.id,
            "kind": "adsorption",
            "job_id": job_id,
        }
        for result in results
    ]
    terms = [
        {"energy_id": energy_id, "term_id": total.id, "coefficient": coefficient}
        for energy_id, result in zip(find_or_insert(connection, _energies, rows), results, strict=True)
        for coefficient, total in result.terms
    ]
    append(connection, tables.energy_terms, terms)


def _totals(model: StoredModel, *columns: Any) -> Select[Any]:
    return (
        select(_energies.c.id, _energies.c.energy, *columns)
        .join_from(_energies, _structures, _energies.c.structure_id == _structures.c.id)
        .where(_energies.c.model_id == model.id, _energies.c.kind == "total")
    )


def totals_by_key(connection: Connection, model: StoredModel, keys: Collection[str]) -> dict[str, Total]:
    """The total energies of the structures with these keys."""
    statement = _totals(model, _structures.c.key).order_by(_energies.c.id.desc())
    return {
        row.key: Total(row.id, row.energy)
        for chunk in chunked(keys)
        for row in connection.execute(statement.where(_structures.c.key.in_(chunk)))
    }


def relaxed_totals(connection: Connection, model: StoredModel, **equal: Any) -> Sequence[Any]:
    """Energy id, energy and geometry of the unflagged structures that the model relaxed, the lowest first."""
    statement = _totals(model, *GEOMETRY).where(
        _structures.c.stage == "relaxed",
        _structures.c.model_id == model.id,
        PASSED_CHECKS,
        *(_structures.c[name] == value for name, value in equal.items()),
    )
    return connection.execute(statement.order_by(_energies.c.energy)).all()


def failed_checks(connection: Connection, key: str) -> list[str]:
    return list(
        connection.scalars(select(tables.verdicts.c.check_name).join(_structures).where(_structures.c.key == key))
    )


_is_relaxed_adsorbate = (_structures.c.stage == "relaxed") & (_structures.c.kind == "adsorbate")
_is_own_adsorption = (
    (_energies.c.structure_id == _structures.c.id)
    & (_energies.c.model_id == _structures.c.model_id)
    & (_energies.c.kind == "adsorption")
)


def methods_with_energies(connection: Connection) -> dict[str, int]:
    """The methods and potentials that have published energies or relaxed adsorbates to learn from, by name."""
    reactions = tables.reactions
    published = select(reactions.c.model_id).where(reactions.c.adsorbate.is_not(None))
    relaxed = select(_structures.c.model_id).where(_is_relaxed_adsorbate, _structures.c.model_id.is_not(None))
    ids = published.union(relaxed).subquery()
    return dict(connection.execute(select(model_name(ids.c.model_id), ids.c.model_id)).all())


def relaxed_energies(connection: Connection, method_id: int) -> Sequence[Any]:
    """Each adsorbate that one method relaxed, lowest first: its slab, final site, first failed check and energy.

    The energy is the one computed here under that method, if any. Those with only a published one are passed over.
    """
    slabs, sites, verdicts, reactions = tables.slabs, tables.sites, tables.verdicts, tables.reactions
    failed = select(func.min(verdicts.c.check_name)).where(verdicts.c.structure_id == _structures.c.id)
    is_published = exists().where(reactions.c.product_id == _structures.c.id, reactions.c.adsorbate.is_not(None))
    return connection.execute(
        select(
            *(slabs.c[name] for name in ("alloy", "prototype", "lattice_a", "lattice_c")),
            _structures.c.adsorbate,
            _energies.c.energy,
            sites.c.label.label("site"),
            failed.scalar_subquery().label("failed_check"),
        )
        .outerjoin_from(_structures, _energies, _is_own_adsorption)
        .outerjoin(slabs, slabs.c.id == _structures.c.slab_id)
        .outerjoin(sites, sites.c.id == _structures.c.site_id)
        .where(_is_relaxed_adsorbate, _structures.c.model_id == method_id, _energies.c.id.is_not(None) | ~is_published)
        .order_by(_energies.c.energy, _structures.c.key)
    ).all()


def published_energies(connection: Connection, method_id: int) -> Sequence[Any]:
    """Alloy, adsorbate, energy and site of one method's lone adsorbates on (111).

    Those with a structure count only if it is unflagged and on the plain 2x2 slab of an ordered alloy.
    As in the views, an energy that was computed here replaces the published one.
    """
    reactions, slabs, sites = tables.reactions, tables.slabs, tables.sites
    is_sound = slabs.c.prototype.is_not(None) & PASSED_CHECKS
    return connection.execute(
        select(
            reactions.c.alloy,
            reactions.c.adsorbate,
            reactions.c.energy,
            func.coalesce(reactions.c.site, sites.c.label).label("site"),
            slabs.c.lattice_a,
            slabs.c.lattice_c,
        )
        .outerjoin_from(reactions, _structures, _structures.c.id == reactions.c.product_id)
        .outerjoin(slabs, slabs.c.id == _structures.c.slab_id)
        .outerjoin(sites, sites.c.id == _structures.c.site_id)
        .where(
            IS_CURRENT,
            reactions.c.model_id == method_id,
            reactions.c.adsorbate.is_not(None),
            reactions.c.energy.is_not(None),
            ~exists().where(_is_own_adsorption),
        )
        .where(is_sound | (reactions.c.product_id.is_(None) & (reactions.c.facet == "111")))
        .order_by(reactions.c.key)
    ).all()
