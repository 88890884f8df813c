-- Every job that changed the store. Times are UTC.
SELECT
    j.id AS job_id,
    j.kind,
    j.state,
    model.name AS model,
    j.seed,
    j.parameters,
    j.code_version,
    j.device,
    j.host,
    j.started_at,
    j.ended_at,
    j.summary,
    j.merged_by
FROM raw.jobs AS j
LEFT JOIN main.models AS model ON model.key = j.model_key
ORDER BY j.id
