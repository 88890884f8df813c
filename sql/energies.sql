-- Each energy in eV, with the model that gave it. Compare only within one model and one kind.
SELECT
    e.structure_id,
    s.stage,
    s.formula,
    s.slab_id,
    s.alloy,
    s.adsorbate,
    s.site,
    model.name AS model,
    e.kind,
    e.energy,
    e.uncertainty,
    s.flagged,
    e.job_id
FROM raw.energies AS e
JOIN main.structures AS s USING (structure_id)
JOIN main.models AS model USING (model_id)
ORDER BY e.id
