-- Computed and published adsorption energies in eV, against H2, H2O, CH4, N2 and H2S.
-- Of the rows of one start and model, a relaxed structure supersedes a generated one, and a newer bridge an older.
WITH computed AS (
    SELECT e.structure_id, model.name AS model, e.energy, e.uncertainty, e.extrapolated
    FROM raw.energies AS e
    JOIN main.models AS model USING (model_id)
    WHERE e.kind = 'adsorption'
),
published AS (
    SELECT structure_id, model, min(energy) AS energy, NULL AS uncertainty, false AS extrapolated
    FROM main.published_energies AS p
    ANTI JOIN computed USING (structure_id, model)
    WHERE structure_id IS NOT NULL
    GROUP BY structure_id, model
),
dft AS (
    SELECT slab_id, adsorbate, site, dft_method, min(dft_energy) AS dft_energy FROM main.dft_by_slab GROUP BY ALL
)
SELECT
    e.structure_id,
    s.slab_id,
    s.alloy,
    s.slab_formula,
    s.facet,
    s.termination,
    s.adsorbate,
    s.site,
    s.stage,
    e.model,
    e.energy,
    e.uncertainty,
    e.extrapolated,
    s.flagged,
    row_number() OVER (
        PARTITION BY coalesce(s.parent_id, s.structure_id), e.model
        ORDER BY s.stage = 'relaxed' AND NOT s.flagged DESC, s.stage = 'generated' DESC, own.model_id DESC, own.id
    ) > 1 AS superseded,
    dft.dft_energy,
    dft.dft_method
FROM (FROM computed UNION ALL FROM published) AS e
JOIN main.structures AS s USING (structure_id)
JOIN raw.structures AS own ON own.id = e.structure_id
LEFT JOIN dft ON dft.slab_id = s.slab_id AND dft.adsorbate = s.adsorbate AND dft.site = s.site
ORDER BY e.structure_id, e.model
