from collections import Counter

import ase.io
import numpy as np
import pytest
from ase.build import bulk, fcc100, fcc110, fcc111, fcc211
from hypothesis import given
from hypothesis import strategies as st

from storehouse import InputError
from storehouse.geometry.matching import Sheet, slab_sheets
from storehouse.geometry.neighbours import nearest_neighbours
from storehouse.geometry.structures import Batch
from storehouse.surfaces.bulks import Alloy, alloys_of
from storehouse.surfaces.cutting import SlabShape, cubic_family, cut_slabs, parse_facet
from storehouse.surfaces.lattices import (
    close_packed_cut,
    estimate_lattice,
    lattice_of_bulk,
    lattice_of_slab,
    prototype_bulk,
)
from storehouse.surfaces.site_search import find_sites
from tests.helpers import batch_of, disguised, laid_out, slab


def site_counts(atoms):
    batch, layout = laid_out(atoms)
    counts = Counter(len(site.atoms) for site in find_sites(batch[0], layout.normal[0]))
    return [counts[size] for size in (1, 2, 3, 4)]


def test_37_metals_give_2035_bulks():
    metals = ase.data.chemical_symbols[21:58]
    assert Counter(alloy.prototype for alloy in alloys_of(metals)) == {"A1": 37, "L12": 1332, "L10": 666}


def test_spellings_of_an_alloy_and_a_facet():
    assert {Alloy.parse(text).name for text in ("Pt3Ni", "NiPt3", "Ni3Pt9", " Pt3 Ni")} == {"Pt3Ni"}
    assert {parse_facet(text) for text in ("111", "(1,1,1)", "1 1 1", "222")} == {(1, 1, 1)}
    for text in ("Pt2Ni", "pt", "PtNiCu", "Pt0", ""):
        with pytest.raises(InputError):
            Alloy.parse(text)
    for text in ("11", "000", "1111", "abc", "911"):
        with pytest.raises(InputError):
            parse_facet(text)


@pytest.mark.parametrize("vacuum", [5.0, 7.5])
@pytest.mark.parametrize("seed", range(2))
def test_gold_111_has_four_sites_in_any_frame(vacuum, seed):
    assert site_counts(disguised(slab(metal="Au", size=(3, 3, 3), vacuum=vacuum), seed)[0]) == [1, 1, 2, 0]


@pytest.mark.parametrize(
    ("atoms", "expected"),
    [
        (fcc100("Pt", (3, 2, 4), vacuum=8), [1, 1, 0, 1]),
        (fcc110("Pt", (2, 2, 6), vacuum=8), [2, 3, 2, 0]),
        (fcc211("Cu", (3, 2, 3), vacuum=8), [3, 6, 4, 1]),
        (fcc111("Pt", (1, 1, 3), vacuum=8), [1, 1, 2, 0]),
    ],
)
def test_only_exposed_atoms_make_sites_and_hollows_are_included(atoms, expected):
    assert site_counts(atoms) == expected


def test_site_counts_match_catkit(reference):
    for atoms in ase.io.read(reference / "sites" / "catkit_slabs.extxyz", ":"):
        assert site_counts(atoms) == [atoms.info[kind] for kind in ("top", "bridge", "threefold", "fourfold")]


@pytest.mark.parametrize(
    ("prototype", "facet", "expected"),
    [
        ("A1", (2, 1, 1), ["Pt"]),
        ("L12", (1, 1, 1), ["Pt3Ni"]),
        ("L12", (1, 0, 0), ["NiPt", "Pt"]),
        ("L12", (1, 1, 0), ["NiPt", "Pt"]),
        ("L10", (1, 1, 1), ["NiPt"]),
        ("L10", (1, 0, 0), ["Ni", "NiPt", "Pt"]),
        ("L12", (5, 3, 2), ["NiPt", "Pt"]),
    ],
)
def test_each_distinct_termination_is_cut_once_and_is_whole(prototype, facet, expected):
    crystal = prototype_bulk(prototype)
    cuts = cut_slabs(crystal, cubic_family(facet), SlabShape(layers=5))
    assert sorted(cut.termination(cut.build(crystal)) for cut in cuts) == expected
    for cut in cuts:
        built = cut.build(crystal)
        around = nearest_neighbours(Batch.of([built]), np.flatnonzero(cut.depth == 2), 13, 5.0).distances
        assert around[:, :12] == pytest.approx(4 / np.sqrt(2))
        assert around[:, 12] == pytest.approx(4)
        assert built.positions[built.fixed, 2].max() < built.positions[~built.fixed, 2].min()


@given(st.sampled_from(["Pt", "Pt3Ni", "NiPt"]), st.floats(3.4, 5.0), st.floats(0.65, 1.3))
def test_a_slab_gives_back_its_lattice(name, a, ratio):
    alloy = Alloy.parse(name)
    c = a * ratio if alloy.prototype == "L10" else a
    found, lattice = lattice_of_slab(Sheet.upright(close_packed_cut(alloy.prototype, 3).build(alloy.bulk(a, c))))
    assert (found, lattice) == (alloy, pytest.approx((a, c), abs=0.02))


def test_other_orders_and_crystals_give_no_lattice():
    atoms = slab()
    atoms.numbers[:3] = 28
    assert lattice_of_slab(*slab_sheets(*laid_out(atoms), [0])) is None
    assert lattice_of_bulk(batch_of(bulk("Fe"))[0]) is None
    assert lattice_of_bulk(batch_of(bulk("Pt", a=3.9))[0])[1] == pytest.approx((3.9, 3.9))


def test_estimated_lattices():
    platinum, nickel, alloy = (estimate_lattice(Alloy.parse(name)).a for name in ("Pt", "Ni", "Pt3Ni"))
    assert nickel < alloy < platinum == pytest.approx(3.95, abs=0.02)
    assert estimate_lattice(Alloy.parse("Ca")).a == pytest.approx(5.58, abs=0.05)
