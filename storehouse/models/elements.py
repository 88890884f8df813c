"""What the networks are told about an element: its place in the periodic table and a few properties."""

from importlib.resources import files

import numpy as np
from ase.data import covalent_radii

_PERIOD_ENDS = np.array([0, 2, 10, 18, 36, 54, 86, 118])
_MELTING_POINT = 3  # column
_LAST_COMMON = 83  # bismuth


def _period_and_group(number: int) -> tuple[int, int]:
    period = int(np.searchsorted(_PERIOD_ENDS, number))
    from_left, from_right = number - _PERIOD_ENDS[period - 1], _PERIOD_ENDS[period] - number
    if from_left <= 2 and number != 2:
        return period, int(from_left)
    return period, max(3, int(18 - from_right))


def element_features() -> np.ndarray:
    """(elements, features), indexed by atomic number. A property that is not known counts as average.

    Smooth properties carry over between similar metals; one-hot periods and groups did worse.
    """
    with files("storehouse.models").joinpath("elements.csv").open(encoding="utf-8") as table:
        listed = np.genfromtxt(table, delimiter=",", skip_header=2)[:, 1:]
    listed[:, _MELTING_POINT] = np.log(listed[:, _MELTING_POINT])
    common = listed[:_LAST_COMMON]
    properties = np.zeros((len(covalent_radii), listed.shape[1]))
    properties[1 : len(listed) + 1] = np.nan_to_num((listed - np.nanmean(common, 0)) / np.nanstd(common, 0))
    period, group = np.array([(0, 0), *map(_period_and_group, range(1, len(covalent_radii)))]).T
    return np.column_stack([(group - 9) / 5, (period - 4) / 2, (covalent_radii - 1.4) / 0.4, properties])
