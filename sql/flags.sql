-- Why each flagged structure is flagged: a failed check, or the verdict of the newest classifier that judged it.
WITH newest AS (
    SELECT * FROM raw.classifications QUALIFY model_id = max(model_id) OVER (PARTITION BY structure_id)
)
SELECT structure_id, check_name AS flag, reason, job_id FROM raw.verdicts
UNION ALL
SELECT c.structure_id, 'outlier', format('{} gives it a probability of {:.2f}', model.name, c.probability), c.job_id
FROM newest AS c
JOIN main.models AS model USING (model_id)
WHERE c.is_outlier
ORDER BY structure_id, flag
