-- Why each flagged structure is flagged: a failed check, or the verdict of the newest classifier that judged it.
WITH newest AS (
    SELECT c.*, model.name
    FROM raw.classifications AS c JOIN main.models AS model USING (model_id)
    QUALIFY model.recency = max(model.recency) OVER (PARTITION BY c.structure_id)
)
SELECT structure_id, check_name AS flag, reason, job_id FROM raw.verdicts
UNION ALL
SELECT structure_id, 'outlier', format('{} gives it a probability of {:.2f}', name, probability), job_id
FROM newest
WHERE is_outlier
ORDER BY structure_id, flag
