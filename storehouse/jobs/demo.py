"""The starts and the query of `storehouse demo`."""

from collections.abc import Iterator
from itertools import product

from ase import Atoms
from ase.build import add_adsorbate, fcc111
from ase.constraints import FixAtoms

# Å. BEEF-vdW lattice constants, which the shipped bridge's slabs have.
LATTICE_CONSTANTS = {"Cu": 3.666, "Pd": 3.986, "Ag": 4.218, "Pt": 3.950}
ADSORBATES = {"H": Atoms("H"), "O": Atoms("O"), "OH": Atoms("OH", [(0, 0, 0), (0, 0, 0.97)])}
HEIGHTS = {"ontop": 2.0, "bridge": 1.5, "fcc": 1.5, "hcp": 1.5}

QUERY = """\
SELECT alloy, adsorbate, count(*) AS starts, count(*) FILTER (flagged) AS flagged,
       string_agg(DISTINCT site, ', ' ORDER BY site) AS sites_reached
FROM generated_structures
GROUP BY ALL ORDER BY ALL"""


def demo_starts() -> Iterator[Atoms]:
    for metal, adsorbate, site in product(LATTICE_CONSTANTS, ADSORBATES.values(), HEIGHTS):
        start = fcc111(metal, (2, 2, 3), a=LATTICE_CONSTANTS[metal])
        start.set_constraint(FixAtoms(range(8)))
        add_adsorbate(start, adsorbate, HEIGHTS[site], site)
        start.center(vacuum=10, axis=2)
        start.info = {}
        yield start
