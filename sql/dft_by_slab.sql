-- The unflagged published energies that belong beside a slab: those of its own structures and, for the plain
-- 2x2 (111) slab of an ordered alloy, those of that alloy. Per slab, only the method with the most energies.
WITH sound AS (
    SELECT p.*, count(*) OVER (PARTITION BY p.model) AS method_size, own.prototype IS NOT NULL AS is_plain
    FROM main.published_energies AS p
    LEFT JOIN raw.slabs AS own ON own.id = p.slab_id
    WHERE NOT p.flagged
),
matched AS (
    SELECT slab_id, adsorbate, site, energy, model, method_size FROM sound WHERE slab_id IS NOT NULL
    UNION
    SELECT slab.id, p.adsorbate, p.site, p.energy, p.model, p.method_size
    FROM sound AS p
    JOIN raw.slabs AS slab ON slab.alloy = p.alloy AND slab.prototype IS NOT NULL
    WHERE p.facet = '111' AND (p.slab_id IS NULL OR p.is_plain)
)
SELECT slab_id, adsorbate, site, energy AS dft_energy, model AS dft_method
FROM matched
QUALIFY rank() OVER (PARTITION BY slab_id ORDER BY method_size DESC, model) = 1
