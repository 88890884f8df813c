-- Starts whose energy under a model is left out of the rankings, because their geometry is flagged.
SELECT
    e.slab_id, e.alloy, e.facet, e.termination, e.adsorbate, start.site AS start_site, e.model,
    e.start_id, e.structure_id, e.stage, s.flags
FROM main.adsorption_energies AS e
JOIN main.structures AS s USING (structure_id)
JOIN main.structures AS start ON start.structure_id = e.start_id
WHERE e.flagged AND NOT e.superseded
ORDER BY e.model, e.slab_id, e.adsorbate, e.start_id
