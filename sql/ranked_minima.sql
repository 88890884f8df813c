-- Each minimum's rank in its system under each model: at the structure that the model relaxed it to, else as a
-- single point. One that the model relaxed into another minimum, or into pieces, has no rank under that model.
WITH scored AS (
    SELECT
        member.minimum_id,
        member.structure_id,
        member.shape,
        e.model_id,
        e.energy,
        s.model_id IS NOT DISTINCT FROM e.model_id AS relaxed
    FROM raw.minimum_structures AS member
    JOIN raw.structures AS s ON s.id = member.structure_id
    JOIN raw.energies AS e ON e.structure_id = member.structure_id AND e.kind = 'total'
    WHERE member.structure_id NOT IN (SELECT structure_id FROM raw.verdicts)
),
chosen AS (
    SELECT m.system, scored.*, model.name AS model
    FROM scored
    JOIN raw.minima AS m ON m.id = scored.minimum_id
    JOIN main.models AS model ON model.model_id = scored.model_id
    LEFT JOIN main.minimum_fates AS f ON f.minimum_id = scored.minimum_id AND f.model = model.name
    WHERE scored.relaxed OR f.fate IS NULL OR f.fate = 'unrelaxed'
    QUALIFY row_number() OVER (
        PARTITION BY scored.minimum_id, scored.model_id ORDER BY scored.relaxed DESC, scored.energy, scored.structure_id
    ) = 1
)
SELECT
    system,
    minimum_id,
    structure_id,
    model,
    energy,
    row_number() OVER (PARTITION BY system, model ORDER BY energy, minimum_id) AS rank,
    energy - min(energy) OVER (PARTITION BY system, model) AS above_lowest,
    relaxed,
    shape
FROM chosen
ORDER BY system, model, rank
