"""The rows behind a report."""

from collections.abc import Collection, Sequence

from storehouse.geometry.structures import Structure
from storehouse.report.parts import Row
from storehouse.store.codec import decode_structure
from storehouse.store.database import Database
from storehouse.store.query import run_query
from storehouse.store.structures import load_rows

Tables = dict[str, list[Row]]

_FINDS = """
SELECT evolution_id, energy, CAST(sum(force_calls) OVER (PARTITION BY evolution_id ORDER BY number) AS BIGINT) AS calls
FROM raw.individuals QUALIFY outcome = 'new'"""
_CONNECTIVITY = """
SELECT evolution_id, generation, connected_atoms, outcome, count(*) AS count FROM raw.individuals GROUP BY ALL"""
_MINIMA = """
SELECT r.*, e.times_reached
FROM ranked_minima AS r
LEFT JOIN (
    SELECT i.minimum_id, m.name, count(*) AS times_reached
    FROM raw.individuals AS i JOIN raw.evolutions AS v ON v.id = i.evolution_id JOIN models AS m USING (model_id)
    GROUP BY ALL
) AS e ON e.minimum_id = r.minimum_id AND e.name = r.model"""
_ERRORS = "SELECT * FROM model_errors WHERE element IS NULL AND adsorbate IS NULL"
_PARITY = """
SELECT model, dft_method, adsorbate, energy, dft_energy, extrapolated FROM best_sites WHERE model != dft_method"""

# By topic and name: a query, and the order of its rows.
_QUERIES = {
    "screens": {
        "best": ("FROM best_sites", "model, adsorbate, energy, slab_id"),
        "orr": ("FROM orr_candidates", "model, limiting_potential DESC, slab_id"),
        "her": ("FROM her_candidates", "model, abs(free_energy), slab_id"),
        "scaling": ("FROM oh_scaling", "model, slabs DESC, facet"),
        "missing": ("SELECT model, slab_id, adsorbate, count(*) AS count FROM missing_sites GROUP BY ALL", "model"),
    },
    "clusters": {
        "evolutions": ("FROM evolution_summary", "evolution_id"),
        "finds": (_FINDS, "evolution_id, calls"),
        "connectivity": (_CONNECTIVITY, "evolution_id, generation"),
        "minima": (_MINIMA, "system, model, rank"),
        "fates": ("FROM minimum_fates", "minimum_id"),
    },
    "models": {
        "errors": (_ERRORS, "model, count DESC, dft_method"),
        "parity": (_PARITY, "model, adsorbate, dft_energy"),
    },
}


def read_tables(database: Database, topics: Collection[str]) -> Tables:
    """All in one SELECT, which loads the store once and sees one state of it while jobs write."""
    queries = {"models": ("FROM models", "model_id")}
    for topic in topics:
        queries |= _QUERIES[topic]
    lists = (
        f'(SELECT list(t ORDER BY {order}) FROM ({sql}) AS t) AS "{name}"' for name, (sql, order) in queries.items()
    )
    (found,) = run_query(database, f"SELECT {', '.join(lists)}").to_pylist()
    return {name: rows or [] for name, rows in found.items()}


def read_geometries(database: Database, ids: Sequence[int]) -> list[Structure]:
    with database.reading() as connection:
        return [decode_structure(row) for row in load_rows(connection, ids)]
