-- The lowest unflagged energy per slab, adsorbate and model, beside the lowest published one on any site.
-- A lower energy may be missing: `sites_flagged` counts the flagged starts, and `sites_unscored` the sites that have
-- a start but no energy under this model.
WITH dft AS (
    SELECT slab_id, adsorbate, dft_method, min(dft_energy) AS dft_energy FROM main.dft_by_slab GROUP BY ALL
),
current AS (FROM main.adsorption_energies WHERE NOT superseded),
offered AS (
    SELECT slab_id, adsorbate, count(DISTINCT site_id) AS sites FROM raw.structures WHERE stage = 'initial' GROUP BY ALL
),
tried AS (
    SELECT
        e.slab_id,
        e.adsorbate,
        e.model,
        count(*) FILTER (e.flagged) AS flagged,
        count(DISTINCT start.site_id) AS sites,
        min(e.energy) FILTER (NOT e.flagged) AS lowest
    FROM current AS e
    JOIN raw.structures AS start ON start.id = e.start_id
    GROUP BY ALL
)
SELECT
    e.* EXCLUDE (superseded, dft_energy, dft_method),
    tried.flagged AS sites_flagged,
    greatest(coalesce(offered.sites, 0) - tried.sites, 0) AS sites_unscored,
    dft.dft_energy,
    dft.dft_method
FROM current AS e
-- Joining on the lowest energy leaves only ties to be sorted.
JOIN tried
    ON tried.lowest = e.energy AND tried.model = e.model
    AND tried.slab_id IS NOT DISTINCT FROM e.slab_id AND tried.adsorbate IS NOT DISTINCT FROM e.adsorbate
LEFT JOIN offered ON offered.slab_id = e.slab_id AND offered.adsorbate = e.adsorbate
LEFT JOIN dft ON dft.slab_id = e.slab_id AND dft.adsorbate = e.adsorbate
WHERE NOT e.flagged
QUALIFY row_number() OVER (PARTITION BY e.slab_id, e.adsorbate, e.model ORDER BY e.structure_id) = 1
ORDER BY e.model, e.slab_id, e.adsorbate
