"""Which structures are worth a relaxation: the flagged, the best ranked, or those that meet a condition."""

from dataclasses import dataclass

from storehouse.errors import InputError
from storehouse.store.database import Database
from storehouse.store.query import matching_ids, run_query

# What stands for each start: its newest generated structure, else itself. It may have been ingested relaxed.
_CURRENT = """
SELECT s.start_id, s.structure_id, s.flagged, s.flags, s.outlier_probability, s.stage, own.key
FROM structures AS s JOIN raw.structures AS own ON own.id = s.structure_id
LEFT JOIN models AS maker ON maker.model_id = own.model_id
WHERE (s.stage = 'generated' OR (s.parent_id IS NULL AND s.origin != 'computed')) AND s.kind IN ('adsorbate', 'slab')
QUALIFY row_number() OVER (PARTITION BY s.start_id ORDER BY s.stage = 'generated' DESC, maker.recency DESC) = 1"""
# A failed check is surer than any probability. Keys break ties as a shuffle would, which spreads them over the slabs.
_FLAGGED = f"""
SELECT start_id FROM ({_CURRENT})
WHERE (stage = 'generated' AND flagged)
    OR (stage = 'initial' AND structure_id IN (SELECT structure_id FROM failures WHERE task = 'generate'))
ORDER BY flags IS NOT DISTINCT FROM 'outlier', outlier_probability DESC NULLS FIRST, key"""
# A guess with broken bonds would only lead the relaxer astray.
_TO_RELAX = f"""
SELECT start_id,
    if(flags IS NULL OR flags IN ('outlier', 'uncovered', 'outlier, uncovered'), structure_id, start_id) AS structure_id
FROM ({_CURRENT}) WHERE start_id IN (SELECT unnest($ids::BIGINT[]))"""
_DONE = """
SELECT start_id FROM refinements AS r JOIN models AS m ON m.name = r.model
WHERE m.key = $model AND r.rule = $rule AND r.converged AND r.parent_stage != 'sampled'"""
_RANKERS = "SELECT model FROM best_sites GROUP BY model ORDER BY count(*) DESC, model"
_BEST = """
WITH allowed AS (
    SELECT slab_id FROM structures WHERE $all OR structure_id IN (SELECT unnest($ids::BIGINT[]))
),
orr AS (
    SELECT slab_id, reference_slab_id FROM orr_candidates WHERE model = $model AND slab_id IN (FROM allowed)
    ORDER BY limiting_potential DESC, slab_id LIMIT $count
),
her AS (
    SELECT slab_id FROM her_candidates WHERE model = $model AND slab_id IN (FROM allowed)
    ORDER BY abs(free_energy), slab_id LIMIT $count
),
best AS (
    SELECT *, row_number() OVER (PARTITION BY adsorbate ORDER BY energy, slab_id) AS place
    FROM best_sites
    WHERE model = $model AND (
        $all OR start_id IN (SELECT unnest($ids::BIGINT[])) OR slab_id IN (SELECT reference_slab_id FROM orr)
    )
)
SELECT start_id FROM best
WHERE CASE
    WHEN EXISTS (FROM orr) THEN best.adsorbate IN ('O', 'OH')
        AND best.slab_id IN (SELECT slab_id FROM orr UNION SELECT reference_slab_id FROM orr)
    WHEN EXISTS (FROM her) THEN best.adsorbate = 'H' AND best.slab_id IN (FROM her)
    ELSE place <= $count
END"""


@dataclass(frozen=True)
class Choice:
    flagged: bool = False
    top: int | None = None
    where: str | None = None
    ranked_by: str | None = None

    def __post_init__(self) -> None:
        if not self.flagged and self.top is None and self.where is None:
            raise InputError("Choose what to refine with --flagged, --top K or --where SQL.")
        if self.top is not None and not 1 <= self.top < 2**31:
            raise InputError(f"--top takes a number from 1 up, not {self.top}.")
        if self.ranked_by and (self.top is None or self.flagged):
            raise InputError("--ranked-by says whose --top to take, so it needs --top without --flagged.")


def choose(database: Database, choice: Choice, from_start: bool, model_key: str, rule: str) -> tuple[list[int], int]:
    """The structures to relax: one per chosen start, unless the condition names only noisy samples.

    Also counts the chosen starts that this model has relaxed to this rule before, perhaps from an older bridge.
    """
    matched = None if choice.where is None else matching_ids(database, choice.where)
    starts: list[int] | None = None
    if matched is not None:
        sql = (
            "SELECT structure_id, start_id, stage FROM structures WHERE structure_id IN (SELECT unnest($ids::BIGINT[]))"
        )
        rows = run_query(database, sql, {"ids": sorted(matched)}).to_pylist()
        starts = [row["start_id"] for row in rows]
        if all(row["stage"] == "sampled" for row in rows) and not (choice.flagged or choice.top or from_start):
            return [row["structure_id"] for row in rows], 0
    if choice.flagged:
        starts = _flagged(database, None if starts is None else set(starts))[: choice.top]
    elif choice.top:
        starts = _best(database, choice, starts)
    current = run_query(database, _TO_RELAX, {"ids": starts or []}).to_pydict()
    stands_for = dict(zip(current["start_id"], current["structure_id"], strict=True))
    wanted = set(stands_for)
    if from_start:
        return sorted(wanted), 0
    done = wanted.intersection(run_query(database, _DONE, {"model": model_key, "rule": rule})["start_id"].to_pylist())
    return sorted(stands_for[start] for start in wanted - done), len(done)


def _flagged(database: Database, allowed: set[int] | None) -> list[int]:
    return [
        each for each in run_query(database, _FLAGGED)["start_id"].to_pylist() if allowed is None or each in allowed
    ]


def _best(database: Database, choice: Choice, allowed: list[int] | None) -> list[int]:
    rankers = run_query(database, _RANKERS)["model"].to_pylist()
    if not rankers:
        raise InputError("No model has ranked anything yet, so there is no top. Run `score --pending` first.")
    if choice.ranked_by and choice.ranked_by not in rankers:
        raise InputError(f"{choice.ranked_by} has ranked nothing. These have: {', '.join(rankers)}.")
    values = {
        "model": choice.ranked_by or rankers[0],
        "count": choice.top,
        "all": allowed is None,
        "ids": allowed or [],
    }
    return list(run_query(database, _BEST, values)["start_id"].to_pylist())
