-- Each relaxation that continued from a stored structure, with its cost. `energy_drop` is in eV.
SELECT
    s.structure_id,
    s.start_id,
    s.parent_id,
    parent.stage AS parent_stage,
    s.slab_id,
    s.alloy,
    s.facet,
    s.adsorbate,
    start.site AS start_site,
    s.site,
    s.model,
    r.converged,
    r.steps,
    r.force_calls,
    r.rule,
    r.energy_drop,
    parent.outlier_probability,
    s.flagged,
    s.flags
FROM raw.relaxations AS r
JOIN main.structures AS s USING (structure_id)
JOIN main.structures AS parent ON parent.structure_id = s.parent_id
JOIN main.structures AS start ON start.structure_id = s.start_id
WHERE s.kind IN ('adsorbate', 'slab')
ORDER BY s.structure_id
