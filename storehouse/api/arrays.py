"""Methods that move many structures at once, as flat arrays."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from storehouse.api.base import StoreBase

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike

    from storehouse.records import Report


class ArrayMethods(StoreBase):
    def read_arrays(
        self, *, stage: str | None = None, where: str | None = None, model: str | None = None
    ) -> dict[str, np.ndarray]:
        """`ids`, `offsets`, `numbers`, `positions`, `fixed`, `cells` and `pbc`; with `model`, its total `energies`.

        Structure `i` owns the atoms `offsets[i]:offsets[i + 1]`.
        """
        from storehouse.jobs.arrays import read_arrays

        return read_arrays(self._database(), stage, where, model)

    def write_arrays(
        self, arrays: Mapping[str, ArrayLike], *, stage: str, method: str | None = None, like: ArrayLike | None = None
    ) -> Report:
        """Ingest arrays laid out as `read_arrays` gives them.

        `like` gives each entry the id of a stored structure whose slab, site and adsorbate it shares. That is much
        quicker, because its geometry is then neither examined nor checked for flags.
        """
        from storehouse.jobs.arrays import write_arrays

        return write_arrays(self._database(create=True), arrays, stage, method, like, self.progress)
