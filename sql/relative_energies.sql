-- Relaxed adsorbates against their clean slab, and against the same adsorbate on Pt(111), in eV. No gas is needed.
-- Every term is a total energy of the model that relaxed it. A clean slab counts if it is unflagged and has the same
-- fixed atoms and box. Pt(111) is the perfect slab of the nearest size and thickness, at its lowest site.
WITH totals AS (
    SELECT s.id, s.kind, s.slab_id, s.model_id, s.fixed_count, s.box_length, e.energy
    FROM raw.structures AS s
    JOIN raw.energies AS e ON e.structure_id = s.id AND e.model_id = s.model_id AND e.kind = 'total'
    WHERE s.stage = 'relaxed'
),
clean AS (
    SELECT slab_id, model_id, fixed_count, box_length, arg_min(id, energy) AS id, min(energy) AS energy
    FROM totals
    WHERE kind = 'slab' AND id NOT IN (SELECT structure_id FROM raw.verdicts)
    GROUP BY ALL
),
bound AS (
    SELECT
        s.*,
        own.model_id,
        slab.layers,
        slab.layer_size,
        clean.id AS clean_slab_id,
        own.energy - clean.energy AS energy_over_slab
    FROM totals AS own
    JOIN main.structures AS s ON s.structure_id = own.id
    JOIN raw.slabs AS slab ON slab.id = own.slab_id
    LEFT JOIN clean ON (clean.slab_id, clean.model_id, clean.fixed_count, clean.box_length)
        = (own.slab_id, own.model_id, own.fixed_count, own.box_length)
    WHERE own.kind = 'adsorbate'
),
platinum AS (
    SELECT
        model_id,
        adsorbate,
        layers,
        layer_size,
        arg_min(structure_id, energy_over_slab) AS structure_id,
        min(energy_over_slab) AS energy_over_slab,
        count(DISTINCT slab_id) AS slabs
    FROM bound
    WHERE alloy = 'Pt' AND facet = '111' AND layers IS NOT NULL AND NOT flagged AND energy_over_slab IS NOT NULL
    GROUP BY ALL
)
SELECT
    b.structure_id,
    b.slab_id,
    b.alloy,
    b.slab_formula,
    b.facet,
    b.adsorbate,
    b.site,
    b.model,
    b.clean_slab_id,
    b.energy_over_slab,
    -- Slabs of one size differ in strain, and nothing says which of them is plain Pt.
    CASE WHEN pt.slabs = 1 THEN pt.structure_id END AS platinum_id,
    CASE WHEN pt.slabs = 1 THEN b.energy_over_slab - pt.energy_over_slab END AS against_platinum,
    b.flagged
FROM bound AS b
LEFT JOIN platinum AS pt ON pt.model_id = b.model_id AND pt.adsorbate = b.adsorbate
QUALIFY row_number() OVER (
    PARTITION BY b.structure_id
    ORDER BY abs(pt.layer_size - b.layer_size), abs(pt.layers - b.layers), pt.structure_id
) = 1
ORDER BY b.structure_id
