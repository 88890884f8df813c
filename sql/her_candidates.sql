-- Hydrogen evolution: the best slabs bind H with a free energy near zero. 0.24 eV is zero-point energy and entropy.
SELECT
    slab_id, alloy, slab_formula, facet, termination, model, site, energy,
    energy + 0.24 AS free_energy,
    uncertainty, extrapolated, sites_flagged, sites_unscored, dft_energy, method
FROM main.best_sites
WHERE adsorbate = 'H'
ORDER BY model, abs(free_energy), slab_id
