"""What a bridge has seen. A start with a trait that too few training pairs had is outside its coverage."""

from collections.abc import Sequence

import numpy as np
from ase.data import chemical_symbols

from storehouse.geometry.layout import LAYER_GAP, Layout
from storehouse.geometry.structures import Batch

FEWEST_EXAMPLES = 3


def traits(
    batch: Batch, layout: Layout, adsorbates: Sequence[str | None], facets: Sequence[str | None]
) -> list[set[str]]:
    """Phrases such as "OH", "adsorbates on Ni" and "adsorbates on (111) with 3 free layers", per structure."""
    free = ~batch.fixed & ~layout.adsorbate
    # By count and not by height, which would take a buckled layer for two.
    in_bottom_layer = layout.height < LAYER_GAP - batch.max(-layout.height)[batch.owners]
    layers = np.rint(batch.sum(free * 1.0) / batch.sum(in_bottom_layer * 1.0)).astype(int).tolist()
    has_fixed = batch.max(batch.fixed)

    found = []
    for index, (adsorbate, facet) in enumerate(zip(adsorbates, facets, strict=True)):
        atoms = batch.span(index)
        elements = set(batch.numbers[atoms][~layout.adsorbate[atoms]].tolist())
        slab = [chemical_symbols[number] for number in elements] + ["alloys"] * (len(elements) > 1)
        # One trait, because how the deeper layers of one face relax says little about another's.
        depth = f"{layers[index]} free layer{'s' * (layers[index] != 1)}" if has_fixed[index] else "no fixed layer"
        slab.append(f"({facet}) with {depth}" if facet else f"an unnamed face with {depth}")
        found.append(
            {adsorbate, *(f"adsorbates on {t}" for t in slab)} if adsorbate else {f"clean slabs: {t}" for t in slab}
        )
    return found
