-- Every model and outside method. `key` is the hash of its weights and settings. `method` is whose energies it gives.
-- The newest has the highest `recency`. Ids would follow the order of merges, so it goes by the first job, in whichever
-- store, that trained or used the model or a fine-tune of it. A removed job still counts, unless it came
-- with a merge that was removed. `oldest_first` in store/models.py must agree.
WITH named AS (
    SELECT model_id, arg_min(name, job_id) AS name, string_agg(name, ', ' ORDER BY name) AS names
    FROM raw.model_names
    GROUP BY model_id
),
used AS (
    SELECT model_id, min(started_at) AS since
    FROM (
        SELECT unnest([m.id, m.parent_id]) AS model_id, j.started_at
        FROM raw.jobs AS j JOIN raw.models AS m ON m.key = j.model_key
        WHERE j.state != 'removed' OR NOT EXISTS (FROM raw.jobs WHERE id = j.merged_by AND state = 'removed')
    )
    GROUP BY model_id
)
SELECT
    m.id AS model_id,
    named.name,
    named.names,
    m.kind,
    m.key,
    parent.name AS parent,
    CAST(m.training ->> '$.pairs.training' AS BIGINT) AS training_pairs,
    CAST(m.training ->> '$.validation.dmae' AS DOUBLE) AS validation_dmae,
    CASE
        WHEN m.kind = 'sites' THEN coalesce(m.training ->> '$.method', m.training ->> '$.data[0]')
        WHEN m.training IS NULL THEN named.name
    END AS method,
    m.settings,
    m.training,
    m.job_id,
    row_number() OVER (ORDER BY coalesce(used.since, job.started_at), m.id) AS recency
FROM raw.models AS m
JOIN named ON named.model_id = m.id
JOIN raw.jobs AS job ON job.id = m.job_id
LEFT JOIN used ON used.model_id = m.id
LEFT JOIN named AS parent ON parent.model_id = m.parent_id
ORDER BY m.id
