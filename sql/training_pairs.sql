-- What each model trained on, was validated on or left out. `dmae` is its error on a validation pair, in Å.
SELECT
    model.name AS model,
    pair.structure_id,
    s.start_id,
    s.alloy,
    s.adsorbate,
    s.site,
    pair.role,
    pair.reason,
    pair.dmae
FROM raw.training_pairs AS pair
JOIN main.structures AS s USING (structure_id)
JOIN main.models AS model USING (model_id)
ORDER BY pair.model_id, pair.structure_id
