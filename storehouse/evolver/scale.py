"""A model's own length and energy, to which every default of the search is relative."""

from typing import NamedTuple

# Stiffness times squared bond length, over the depth of a bond, for Lennard-Jones clusters.
_STIFFNESS_PER_ENERGY = 110.0


class Scale(NamedTuple):
    stretch: float  # the model's bonds over the tabulated ones
    bond: float  # Å
    stiffness: float  # eV/Å², of a bond, as the relaxer measures it

    @property
    def energy(self) -> float:
        """About what it costs to rearrange an atom: 1 for Lennard-Jones, and 0.25 eV for gold."""
        return self.stiffness * self.bond**2 / _STIFFNESS_PER_ENERGY
