-- What each operator of an evolution cost and found. A low minimum is among the 30 lowest of that evolution.
WITH placed AS (
    SELECT
        *,
        outcome = 'new' AND row_number() OVER (PARTITION BY evolution_id, outcome ORDER BY energy) <= 30 AS is_low
    FROM raw.individuals
)
SELECT
    evolution_id,
    operator,
    count(*) AS individuals,
    CAST(sum(force_calls) AS BIGINT) AS force_calls,
    sum(force_calls) / sum(sum(force_calls)) OVER (PARTITION BY evolution_id) AS share,
    count(*) FILTER (outcome = 'new') AS new_minima,
    count(*) FILTER (is_low) AS low_minima,
    1000 * count(*) FILTER (is_low) / sum(force_calls) AS low_per_1000_calls,
    min(energy) FILTER (minimum_id IS NOT NULL) AS best_energy
FROM placed
GROUP BY evolution_id, operator
ORDER BY evolution_id, low_per_1000_calls DESC, operator
