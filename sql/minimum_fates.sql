-- What became of each minimum that `rerank --relax` relaxed: it survived, merged with another, changed into a new
-- one, or was flagged.
SELECT
    m.system,
    start.minimum_id,
    child.model,
    CASE
        WHEN child.flagged THEN child.flags
        WHEN ended.minimum_id = start.minimum_id THEN 'survived'
        WHEN reached.structure_id = child.structure_id THEN 'changed'
        ELSE 'merged'
    END AS fate,
    ended.minimum_id AS ended_in,
    child.structure_id
FROM main.structures AS child
JOIN raw.minimum_structures AS start ON start.structure_id = child.parent_id
JOIN raw.minima AS m ON m.id = start.minimum_id
LEFT JOIN raw.minimum_structures AS ended ON ended.structure_id = child.structure_id
LEFT JOIN raw.minima AS reached ON reached.id = ended.minimum_id
WHERE child.kind = 'cluster'
QUALIFY row_number() OVER (PARTITION BY start.minimum_id, child.model ORDER BY child.structure_id) = 1
ORDER BY m.system, child.model, start.minimum_id
