-- Published energies of one adsorbate against the hub's gases. `preferred` marks, for each alloy, facet
-- and adsorbate, the method with the most energies in the store: the one shown beside predictions.
WITH comparable AS (
    SELECT
        r.alloy,
        coalesce(slab.facet, r.facet) AS facet,
        r.adsorbate,
        coalesce(site.label, r.site) AS site,
        r.energy,
        r.model_id,
        r.product_id AS structure_id,
        r.product_id IN (SELECT structure_id FROM raw.verdicts) IS TRUE AS flagged,
        count(*) OVER (PARTITION BY r.model_id) AS method_size
    FROM raw.reactions AS r
    LEFT JOIN raw.structures AS s ON s.id = r.product_id
    LEFT JOIN raw.slabs AS slab ON slab.id = s.slab_id
    LEFT JOIN raw.sites AS site ON site.id = s.site_id
    WHERE r.adsorbate IS NOT NULL AND r.energy IS NOT NULL
)
SELECT
    c.alloy,
    c.facet,
    c.adsorbate,
    c.site,
    c.energy,
    model.name AS model,
    c.structure_id,
    c.flagged,
    c.model_id = first_value(c.model_id) OVER (
        PARTITION BY c.alloy, c.facet, c.adsorbate ORDER BY c.method_size DESC, c.model_id
    ) AS preferred
FROM comparable AS c
JOIN main.models AS model USING (model_id)
