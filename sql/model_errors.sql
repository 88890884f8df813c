-- Each model's lowest energies against the lowest published ones, in eV. An empty element or adsorbate
-- stands for all of them. Alloys that a model was trained on are included.
WITH errors AS (
    SELECT model, dft_method, adsorbate, alloy, energy - dft_energy AS error
    FROM main.best_sites
    WHERE model != dft_method
    QUALIFY row_number() OVER (PARTITION BY model, dft_method, alloy, adsorbate, dft_energy ORDER BY slab_id DESC) = 1
),
by_element AS (
    SELECT *, unnest(list_append(regexp_extract_all(alloy, '[A-Z][a-z]?'), NULL)) AS element FROM errors
)
SELECT model, dft_method, element, adsorbate, count(*) AS count, avg(abs(error)) AS mae, avg(error) AS bias
FROM by_element
GROUP BY model, dft_method, element, ROLLUP (adsorbate)
ORDER BY model, dft_method, element NULLS FIRST, adsorbate NULLS FIRST
