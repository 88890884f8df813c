"""Fit the lattice model to Mamun's bulks: fit_lattices.py LATTICES_CSV. Prints its cross-validated error."""

import csv
import json
import sys
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

import storehouse.surfaces
from storehouse.surfaces.bulks import Alloy
from storehouse.surfaces.lattices import corrections

RANK = 3
with Path(sys.argv[1]).open() as file:
    table = {Alloy.parse(row["name"]): (float(row["a"]), float(row["c"])) for row in csv.DictReader(file)}
pure = {alloy.elements[0]: a for alloy, (a, _) in table.items() if alloy.prototype == "A1"}
symbols = sorted(pure)
binaries = [alloy for alloy in table if alloy.prototype != "A1"]
pairs = np.array([[symbols.index(symbol) for symbol in alloy.elements] for alloy in binaries])
is_l10 = np.array([alloy.prototype == "L10" for alloy in binaries])
a, c = np.array([table[alloy] for alloy in binaries]).T
share = np.where(is_l10, 0.5, 0.25)
pure_volume = np.array([pure[symbol] for symbol in symbols])[pairs] ** 3
volume = np.log(a * a * c / ((1 - share) * pure_volume[:, 0] + share * pure_volume[:, 1]))
shape = np.log(c / a)


def unpack(values):
    factors, couplings = np.split(values, [len(symbols) * RANK])
    l12, l10 = couplings.reshape(2, RANK + 1, RANK + 1)
    return factors.reshape(-1, RANK), l12, l10 + l10.T


def predict(values):
    factors, l12, l10 = unpack(values)
    return np.where(is_l10, *(corrections(*factors[pairs.T], couplings) for couplings in (l10, l12)))


def fit(target, rows, scale):
    start = np.random.default_rng(0).normal(0, 0.1, len(symbols) * RANK + 2 * (RANK + 1) ** 2)

    def residuals(values):
        return np.concatenate([(predict(values) - target)[rows], 2 * scale * values])

    return least_squares(residuals, start, loss="soft_l1", f_scale=scale, max_nfev=40).x


fold = np.random.default_rng(0).integers(5, size=len(binaries))
volume_error, shape_error = np.zeros(len(binaries)), np.zeros(len(binaries))
for held in (fold == number for number in range(5)):
    volume_error[held] = (predict(fit(volume, ~held, 0.01)) - volume)[held]
    shape_error[held] = (predict(fit(shape, ~held & is_l10, 0.05)) - shape)[held]
for name, rows in (("L12", ~is_l10), ("L10", is_l10)):
    errors = [np.abs(values[rows]).mean() / 3 for values in (volume_error, volume)]
    print(f"{name}: cube root of the volume off by {errors[0]:.2%}; by {errors[1]:.2%} from the mean volume alone")
print(f"L10: c/a off by {np.abs(shape_error[is_l10]).mean():.1%}; by {np.abs(shape[is_l10]).mean():.1%} as 1")

factors, l12, l10 = unpack(fit(volume, fold >= 0, 0.01))
shape_factors, _, shape_couplings = unpack(fit(shape, is_l10, 0.05))
model = {
    "fitted_to": "Mamun, Winther, Boes and Bligaard, Sci. Data 6, 76 (2019), CC BY 4.0",
    "pure": {symbol: round(pure[symbol], 3) for symbol in symbols},
    "factors": dict(zip(symbols, factors.round(4).tolist(), strict=True)),
    "shape_factors": dict(zip(symbols, shape_factors.round(4).tolist(), strict=True)),
    "L12": l12.round(4).tolist(),
    "L10": l10.round(4).tolist(),
    "shape": shape_couplings.round(4).tolist(),
}
Path(storehouse.surfaces.__file__).with_name("lattices.json").write_text(json.dumps(model) + "\n")
