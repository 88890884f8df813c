-- One row per evolution. `force_calls` includes those of a relaxation that the budget cut short.
WITH counted AS (
    SELECT
        *,
        sum(force_calls) OVER (PARTITION BY evolution_id ORDER BY number) AS calls_so_far,
        min(energy) FILTER (minimum_id IS NOT NULL) OVER (PARTITION BY evolution_id, minimum_id) AS minimum_energy
    FROM raw.individuals
),
totals AS (
    SELECT
        evolution_id,
        min(minimum_energy) AS best_energy,
        count(DISTINCT minimum_id) AS distinct_minima,
        count(*) FILTER (outcome = 'rediscovered') AS rediscoveries,
        count(*) AS individuals,
        max(generation) + 1 AS generations,
        arg_min(minimum_id, minimum_energy) AS best_minimum_id,
        arg_min(calls_so_far, (minimum_energy, number)) FILTER (minimum_id IS NOT NULL) AS calls_to_best
    FROM counted
    GROUP BY evolution_id
)
SELECT
    e.id AS evolution_id,
    e.system,
    model.name AS model,
    e.seed,
    totals.best_energy,
    state.force_calls,
    coalesce(totals.distinct_minima, 0) AS distinct_minima,
    totals.best_minimum_id,
    CAST(totals.calls_to_best AS BIGINT) AS calls_to_best,
    coalesce(totals.rediscoveries, 0) AS rediscoveries,
    coalesce(totals.individuals, 0) AS individuals,
    coalesce(totals.generations, 0) AS generations,
    e.preset,
    e.teacher_id,
    e.job_id
FROM raw.evolutions AS e
JOIN raw.evolution_states AS state ON state.evolution_id = e.id
JOIN main.models AS model ON model.model_id = e.model_id
LEFT JOIN totals ON totals.evolution_id = e.id
ORDER BY e.id
