import re

import ase.io
import numpy as np
import pytest
from ase import Atoms
from ase.build import fcc100, fcc110, fcc111

from storehouse.surfaces.adsorbates import name_adsorbate
from storehouse.surfaces.sites import assign_sites
from tests.helpers import batch_of, disguised, laid_out, slab


def labels(*images):
    return [found and found.label for found in assign_sites(*laid_out(*images))]


@pytest.mark.parametrize(
    ("build", "site", "expected"),
    [
        (fcc111, "ontop", "top|A"),
        (fcc111, "bridge", "bridge|A_A|A"),
        (fcc111, "fcc", "hollow|A_A_A|FCC"),
        (fcc111, "hcp", "hollow|A_A_A|HCP"),
        (fcc100, "ontop", "top|A"),
        (fcc100, "bridge", "bridge|A_A|A"),
        (fcc100, "hollow", "4fold|A_A_A_A"),
        (fcc110, "shortbridge", "bridge|A_A|A"),
    ],
)
@pytest.mark.parametrize("size", [(1, 1, 3), (3, 3, 4)])
def test_ideal_sites_in_any_frame(build, site, expected, size):
    atoms = slab("OH", site, build=build, size=size)
    assert set(labels(atoms, *(disguised(atoms, seed)[0] for seed in range(5)))) == {expected}


def test_an_atom_sunk_into_a_square_hollow_is_not_on_top_of_the_layer_below():
    assert labels(slab("C", "hollow", build=fcc100, height=0.1)) == ["4fold|A_A_A_A"]


def test_letters_follow_the_share_of_each_element():
    atoms = slab("O")
    atoms.numbers[[0, 4, 8]] = 28
    (found,) = assign_sites(*laid_out(atoms))
    assert found == ("hollow|A_A_B|FCC", "hollow", "Pt_Pt_Ni")


def test_off_centre_and_distant_adsorbates():
    leaning = slab("O", "ontop", height=2.0)
    leaning.positions[12, 0] += 0.6
    assert labels(leaning, slab("O", height=5.0), slab()) == ["top-tilt|A", None, None]


@pytest.mark.parametrize(
    ("symbols", "positions", "expected"),
    [
        ("HO", [(0, 0, 1), (0, 0, 0)], "OH"),
        ("OHH", [(0, 0, 0), (0.76, 0, 0.6), (-0.76, 0, 0.6)], "H2O"),
        ("COH", [(0, 0, 0), (1, 0, 0.7), (-0.9, 0, 0.6)], "CHO"),
        ("COH", [(0, 0, 0), (0, 0, 1.33), (0.9, 0, 1.7)], "COH"),
        ("HOO", [(1.1, 0.9, 1.2), (1.1, 0, 0.9), (0, 0, 0)], "OOH"),
        ("OCO", [(-1.1, 0, 0.5), (0, 0, 0), (1.1, 0, 0.5)], "CO2"),
        ("CO", [(0, 0, 0), (3, 0, 0)], "C+O"),
    ],
)
def test_adsorbates_are_named_by_their_bonds(symbols, positions, expected):
    assert name_adsorbate(batch_of(Atoms(symbols, positions))[0], np.array(positions)[:, 2]) == expected


def test_labels_agree_with_the_hubs(reference):
    images = ase.io.read(reference / "mamun" / "adsorbates_relaxed.extxyz", ":")
    published = [f"{a.info['site']}|{a.info['site_type']}".replace(a[0].symbol + "_", "A_") for a in images]
    published = [re.sub(rf"(?<=[|_]){a[0].symbol}(?=\||$)", "A", p) for a, p in zip(images, published, strict=True)]
    assert np.mean(np.array(labels(*images)) == published) > 0.98
