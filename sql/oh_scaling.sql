-- The line E(O) = slope · E(OH) + intercept through each model's best sites, per facet.
SELECT
    o.model,
    o.facet,
    count(*) AS slabs,
    regr_slope(o.energy, oh.energy) AS slope,
    regr_intercept(o.energy, oh.energy) AS intercept,
    regr_r2(o.energy, oh.energy) AS r_squared
FROM main.best_sites AS o
JOIN main.best_sites AS oh ON oh.slab_id = o.slab_id AND oh.model = o.model AND oh.adsorbate = 'OH'
WHERE o.adsorbate = 'O'
GROUP BY ALL
ORDER BY ALL
