-- The clean slab, gases and products of each published reaction. Reactants have negative coefficients,
-- and systems that the source links but the equation does not use have zero.
SELECT t.reaction_id, t.name, t.coefficient, t.structure_id, e.energy, t.correction
FROM raw.reaction_terms AS t
JOIN raw.reactions AS r ON r.id = t.reaction_id
LEFT JOIN raw.energies AS e
    ON e.structure_id = t.structure_id AND e.model_id = r.model_id AND e.kind = 'total'
WHERE r.replaced_hub_id IS NULL
ORDER BY t.reaction_id, t.position
