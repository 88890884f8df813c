-- One row per structure, with its slab, site, flags and provenance. `--where` filters this view.
WITH flags AS (
    SELECT structure_id, string_agg(flag, ', ' ORDER BY flag) AS flags FROM main.flags GROUP BY structure_id
),
judged AS (
    SELECT structure_id, arg_max(probability, recency) AS probability
    FROM raw.classifications JOIN main.models USING (model_id)
    GROUP BY structure_id
)
SELECT
    s.id AS structure_id,
    s.stage,
    s.kind,
    s.origin,
    s.formula,
    s.atom_count,
    s.slab_id,
    slab.alloy,
    slab.formula AS slab_formula,
    slab.facet,
    slab.termination,
    s.adsorbate,
    site.label AS site,
    site.kind AS site_kind,
    site.elements AS site_elements,
    flags.flags IS NOT NULL AS flagged,
    flags.flags,
    judged.probability AS outlier_probability,
    s.parent_id,
    coalesce(s.start_id, s.id) AS start_id,
    model.name AS model,
    CAST(task.settings ->> 'noise' AS DOUBLE) AS noise,
    CAST(task.settings ->> 'sample' AS BIGINT) AS sample,
    job.seed,
    s.job_id,
    source.location AS source,
    s.source_index,
    s.info
FROM raw.structures AS s
JOIN raw.jobs AS job ON job.id = s.job_id
LEFT JOIN raw.slabs AS slab ON slab.id = s.slab_id
LEFT JOIN raw.sites AS site ON site.id = s.site_id
LEFT JOIN raw.tasks AS task ON task.id = s.task_id
LEFT JOIN raw.sources AS source ON source.id = s.source_id
LEFT JOIN main.models AS model ON model.model_id = s.model_id
LEFT JOIN flags ON flags.structure_id = s.id
LEFT JOIN judged ON judged.structure_id = s.id
ORDER BY s.id
