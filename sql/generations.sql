-- Each generation of an evolution, with the force calls and the lowest energy up to its end.
SELECT
    evolution_id,
    generation,
    count(*) AS individuals,
    count(*) FILTER (outcome = 'new') AS new_minima,
    avg(connected_atoms) AS mean_connected_atoms,
    CAST(sum(sum(force_calls)) OVER so_far AS BIGINT) AS force_calls,
    min(min(energy) FILTER (minimum_id IS NOT NULL)) OVER so_far AS best_energy
FROM raw.individuals
GROUP BY evolution_id, generation
WINDOW so_far AS (PARTITION BY evolution_id ORDER BY generation)
ORDER BY evolution_id, generation
