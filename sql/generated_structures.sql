-- Each noise-free generated structure, with the site where it started and the one where it ended.
SELECT
    result.structure_id,
    result.parent_id AS start_id,
    result.slab_id,
    result.alloy,
    result.facet,
    result.adsorbate,
    start.site AS start_site,
    result.site,
    result.model,
    result.flagged,
    result.flags,
    result.outlier_probability
FROM main.structures AS result
JOIN main.structures AS start ON start.structure_id = result.parent_id
WHERE result.stage = 'generated'
ORDER BY result.structure_id
