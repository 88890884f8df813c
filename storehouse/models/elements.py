"""What the networks are told about an element: its place in the periodic table and its size."""

import numpy as np
from ase.data import covalent_radii

_PERIOD_ENDS = np.array([0, 2, 10, 18, 36, 54, 86, 118])
_GROUP_CENTRES = np.linspace(1, 18, 12)


def _period_and_group(number: int) -> tuple[int, int]:
    period = int(np.searchsorted(_PERIOD_ENDS, number))
    from_left, from_right = number - _PERIOD_ENDS[period - 1], _PERIOD_ENDS[period] - number
    if from_left <= 2 and number != 2:
        return period, int(from_left)
    return period, max(3, int(18 - from_right))


def element_features() -> np.ndarray:
    """(elements, features), indexed by atomic number. Neighbours in the table get similar rows."""
    period, group = np.array([(0, 0), *map(_period_and_group, range(1, len(covalent_radii)))]).T
    return np.column_stack(
        [
            np.exp(-(((group[:, None] - _GROUP_CENTRES) / 1.8) ** 2)),
            np.exp(-((period[:, None] - np.arange(1, 8)) ** 2.0)),
            (group - 9) / 5,
            (period - 4) / 2,
            (covalent_radii - 1.4) / 0.4,
        ]
    )
