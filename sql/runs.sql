-- Every run that `ingest runs` found, and how it ended. A run is superseded once its file is ingested with new content.
SELECT
    r.id AS run_id,
    r.location,
    r.source_index,
    r.state,
    r.reason,
    r.steps,
    model.name AS model,
    r.start_id,
    r.end_id,
    s.formula,
    s.alloy,
    s.adsorbate,
    s.site,
    e.energy,
    s.flags,
    r.source_id IS DISTINCT FROM first_value(r.source_id) OVER (PARTITION BY r.location ORDER BY r.id DESC) AS superseded,
    r.job_id
FROM raw.runs AS r
LEFT JOIN main.models AS model ON model.model_id = r.model_id
LEFT JOIN main.structures AS s ON s.structure_id = coalesce(r.end_id, r.start_id)
LEFT JOIN raw.energies AS e ON e.structure_id = r.end_id AND e.model_id = r.model_id AND e.kind = 'total'
ORDER BY r.id
