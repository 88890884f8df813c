-- Reactions as published. Where the source names no site or facet, the product's geometry gives it.
SELECT
    r.id AS reaction_id,
    coalesce(p.name, model.name) AS publication,
    r.surface,
    coalesce(r.facet, product.facet) AS facet,
    r.equation,
    coalesce(r.adsorbate, product.adsorbate) AS adsorbate,
    coalesce(r.site, product.site) AS site,
    r.energy,
    r.activation_energy,
    r.recomputes,
    r.site AS published_site,
    r.hub_id,
    r.hub_facet,
    r.product_id AS structure_id,
    product.slab_id,
    model.name AS model,
    p.citation,
    p.doi,
    p.licence
FROM raw.reactions AS r
LEFT JOIN raw.publications AS p ON p.id = r.publication_id
JOIN main.models AS model USING (model_id)
LEFT JOIN main.structures AS product ON product.structure_id = r.product_id
WHERE r.replaced_hub_id IS NULL
ORDER BY r.id
