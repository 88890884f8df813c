-- Published energies of one adsorbate against the hub's gases, which compare directly with computed ones.
SELECT
    r.alloy,
    coalesce(slab.facet, r.facet) AS facet,
    r.adsorbate,
    coalesce(site.label, r.site) AS site,
    r.energy,
    model.name AS model,
    r.product_id AS structure_id,
    s.slab_id,
    r.product_id IN (SELECT structure_id FROM raw.verdicts) IS TRUE AS flagged
FROM raw.reactions AS r
JOIN main.models AS model ON model.model_id = r.model_id
LEFT JOIN raw.structures AS s ON s.id = r.product_id
LEFT JOIN raw.slabs AS slab ON slab.id = s.slab_id
LEFT JOIN raw.sites AS site ON site.id = s.site_id
WHERE r.adsorbate IS NOT NULL AND r.energy IS NOT NULL AND r.replaced_hub_id IS NULL
