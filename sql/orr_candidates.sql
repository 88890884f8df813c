-- Oxygen reduction by the four-step associative path, ranked by its worst step. docs/screening.md gives the method.
WITH binding AS (
    SELECT
        o.slab_id, o.alloy, o.slab_formula, o.facet, o.termination, o.model, o.method,
        oh.energy AS e_oh, o.energy AS e_o, oh.uncertainty AS u_oh, o.uncertainty AS u_o,
        oh.extrapolated OR o.extrapolated AS extrapolated,
        oh.sites_flagged + o.sites_flagged AS sites_flagged,
        oh.sites_unscored + o.sites_unscored AS sites_unscored,
        oh.dft_energy AS dft_oh, o.dft_energy AS dft_o, o.dft_method, oh.site AS oh_site, o.site AS o_site,
        slab.area, slab.layer_size, slab.layers, slab.is_standard, job.started_at
    FROM main.best_sites AS o
    JOIN main.best_sites AS oh ON oh.slab_id = o.slab_id AND oh.model = o.model AND oh.adsorbate = 'OH'
    JOIN raw.slabs AS slab ON slab.id = o.slab_id
    JOIN raw.jobs AS job ON job.id = slab.job_id
    WHERE o.adsorbate = 'O'
),
shifts AS (
    SELECT
        b.* REPLACE (b.extrapolated OR pt.extrapolated AS extrapolated),
        pt.slab_id AS reference_slab_id,
        b.e_oh - pt.e_oh AS d_oh,
        b.e_o - pt.e_o AS d_o,
        CASE WHEN b.dft_method = pt.dft_method THEN b.dft_o - pt.dft_o END AS dft_d_o,
        -- Platinum's own errors cancel against itself, and add to every other slab's.
        (b.u_oh ^ 2 + pt.u_oh ^ 2) * (b.slab_id != pt.slab_id)::INTEGER AS var_oh,
        (b.u_o ^ 2 + pt.u_o ^ 2) * (b.slab_id != pt.slab_id)::INTEGER AS var_o
    FROM binding AS b
    JOIN binding AS pt ON pt.model = b.model AND pt.termination = 'Pt' AND pt.alloy = 'Pt' AND pt.layers IS NOT NULL
    -- Of several perfect Pt(111) slabs: one enumerated as plain platinum, of the nearest size and thickness, the
    -- newest. Where there are only ingested ones, the least strained: an atom takes 6.8 Å² of the surface.
    QUALIFY row_number() OVER (
        PARTITION BY b.slab_id, b.model
        ORDER BY
            pt.is_standard DESC,
            abs(pt.layer_size - coalesce(b.layer_size, b.area / 6.8)),
            abs(pt.layers - coalesce(b.layers, 3)),
            CASE WHEN pt.is_standard THEN pt.started_at END DESC,
            CASE WHEN pt.is_standard THEN -pt.slab_id ELSE abs(pt.area / pt.layer_size - 6.8) END,
            pt.slab_id
    ) = 1
),
free_energies AS (
    SELECT *, 0.80 + d_oh AS g_oh, 1.65 + d_o AS g_o, 0.80 + d_oh + 3.20 AS g_ooh FROM shifts
),
steps AS (
    SELECT *, list_min([
        {'gain': 4.92 - g_ooh, 'step': 'O2 -> OOH*', 'variance': var_oh},
        {'gain': g_ooh - g_o, 'step': 'OOH* -> O*', 'variance': var_oh + var_o},
        {'gain': g_o - g_oh, 'step': 'O* -> OH*', 'variance': var_oh + var_o},
        {'gain': g_oh, 'step': 'OH* -> H2O', 'variance': var_oh}
    ]) AS worst
    FROM free_energies
)
SELECT
    slab_id, alloy, slab_formula, facet, termination, model, d_oh, d_o,
    worst.gain AS limiting_potential,
    worst.step AS limiting_step,
    sqrt(worst.variance) AS uncertainty,
    extrapolated,
    sites_flagged,
    sites_unscored,
    d_oh > -0.2 AND d_oh < 0.4 AS in_oh_window,
    oh_site, o_site, e_oh, e_o, dft_oh, dft_o, dft_d_o, dft_method, reference_slab_id, method
FROM steps
ORDER BY model, limiting_potential DESC, slab_id
