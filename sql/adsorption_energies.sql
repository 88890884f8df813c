-- Computed and published adsorption energies in eV, against H2, H2O, CH4, N2 and H2S.
-- One row per start and model is current. In order: the model's own converged relaxation, one ingested from DFT,
-- the newest bridge's structure unless it is flagged, another potential's relaxation. A relaxation that converged
-- to a flagged structure still wins, since the guess that it replaces is then known to be wrong.
WITH computed AS (
    SELECT e.structure_id, model.name AS model, model.method, e.energy, e.uncertainty, e.extrapolated
    FROM raw.energies AS e
    JOIN main.models AS model USING (model_id)
    WHERE e.kind = 'adsorption'
),
published AS (
    SELECT structure_id, model, model AS method, min(energy) AS energy, NULL AS uncertainty, false AS extrapolated
    FROM main.published_energies AS p
    ANTI JOIN computed USING (structure_id, model)
    WHERE structure_id IS NOT NULL
    GROUP BY structure_id, model
),
scored AS (FROM computed UNION ALL FROM published),
newest AS (
    SELECT s.start_id, e.model, arg_max(s.model_id, bridge.recency) AS model_id
    FROM scored AS e
    JOIN raw.structures AS s ON s.id = e.structure_id
    JOIN main.models AS bridge ON bridge.model_id = s.model_id
    WHERE s.stage = 'generated'
    GROUP BY ALL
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
    e.method,
    e.energy,
    e.uncertainty,
    e.extrapolated,
    s.flagged,
    s.start_id,
    row_number() OVER (
        PARTITION BY s.start_id, e.model
        ORDER BY
            CASE
                WHEN s.stage = 'relaxed' AND contains(s.flags, 'unrelaxed') THEN 6
                WHEN s.stage = 'relaxed' AND s.model = e.model THEN 0 + s.flagged::INTEGER
                WHEN s.stage = 'relaxed' AND s.origin = 'ingested' AND NOT s.flagged THEN 2
                WHEN s.stage = 'generated' AND own.model_id = newest.model_id THEN 3 + 2 * s.flagged::INTEGER
                WHEN s.stage = 'relaxed' AND NOT s.flagged THEN 4
                ELSE 7
            END,
            maker.recency DESC, e.energy, own.id
    ) > 1 AS superseded,
    dft.dft_energy,
    dft.dft_method
FROM scored AS e
JOIN main.structures AS s USING (structure_id)
JOIN raw.structures AS own ON own.id = e.structure_id
LEFT JOIN main.models AS maker ON maker.model_id = own.model_id
LEFT JOIN newest ON newest.start_id = s.start_id AND newest.model = e.model
LEFT JOIN dft ON dft.slab_id = s.slab_id AND dft.adsorbate = s.adsorbate AND dft.site = s.site
ORDER BY e.structure_id, e.model
