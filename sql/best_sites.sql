-- The lowest unflagged energy per slab, adsorbate and model, beside the lowest published one on any site.
-- `sites_flagged` counts the starts that it could not consider, so a lower energy may be missing.
WITH dft AS (
    SELECT slab_id, adsorbate, dft_method, min(dft_energy) AS dft_energy FROM main.dft_by_slab GROUP BY ALL
),
current AS (
    SELECT *, count(*) FILTER (flagged) OVER (PARTITION BY slab_id, adsorbate, model) AS sites_flagged
    FROM main.adsorption_energies
    WHERE NOT superseded
)
SELECT e.* EXCLUDE (superseded, dft_energy, dft_method), dft.dft_energy, dft.dft_method
FROM current AS e
LEFT JOIN dft ON dft.slab_id = e.slab_id AND dft.adsorbate = e.adsorbate
WHERE NOT e.flagged
QUALIFY row_number() OVER (PARTITION BY e.slab_id, e.adsorbate, e.model ORDER BY e.energy, e.structure_id) = 1
ORDER BY e.model, e.slab_id, e.adsorbate
