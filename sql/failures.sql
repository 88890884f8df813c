-- Structures that a model could not handle, and why. `--retry-failed` tries them again.
SELECT f.structure_id, s.formula, task.kind AS task, model.name AS model, f.reason, f.job_id
FROM raw.failures AS f
JOIN raw.structures AS s ON s.id = f.structure_id
JOIN raw.tasks AS task ON task.id = f.task_id
JOIN main.models AS model ON model.model_id = task.model_id
ORDER BY f.structure_id, f.task_id
