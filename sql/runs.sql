-- Every run that `ingest runs` found, and how it ended. A run is superseded once its file is ingested with new content.
-- One that fell short is also superseded by a run of the same start that converged, and an empty folder by any run.
WITH relaxed AS (
    SELECT r.id, r.state, r.model_id, r.source_id, coalesce(s.start_id, s.id) AS root, job.started_at
    FROM raw.runs AS r JOIN raw.structures AS s ON s.id = r.start_id JOIN raw.jobs AS job ON job.id = r.job_id
),
overtaken AS (
    SELECT own.id
    FROM relaxed AS own JOIN relaxed AS other ON other.root = own.root AND other.id != own.id
    JOIN raw.sources AS source ON source.id = own.source_id
    WHERE own.state IN ('unconverged', 'unfinished', 'failed') AND (
        (other.state = 'converged' AND other.model_id = coalesce(own.model_id, other.model_id))
        OR (source.format = 'folder' AND (other.started_at, other.id) > (own.started_at, own.id))
    )
)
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
    r.source_id IS DISTINCT FROM first_value(r.source_id)
        OVER (PARTITION BY r.location ORDER BY job.started_at DESC, r.id DESC)
        OR r.id IN (FROM overtaken) AS superseded,
    r.job_id
FROM raw.runs AS r
JOIN raw.jobs AS job ON job.id = r.job_id
LEFT JOIN main.models AS model ON model.model_id = r.model_id
LEFT JOIN main.structures AS s ON s.structure_id = coalesce(r.end_id, r.start_id)
LEFT JOIN raw.energies AS e ON e.structure_id = r.end_id AND e.model_id = r.model_id AND e.kind = 'total'
ORDER BY r.id
