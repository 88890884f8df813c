import numpy as np
import pytest
from ase import Atoms
from ase.build import add_adsorbate, bulk, graphene, molecule, mx2, surface
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import MOLECULES, disguised, laid_out, slab


@given(st.integers(0, 2**32), st.sampled_from(["H", "OH", "CH3"]), st.booleans())
def test_adsorbate_and_normal_follow_any_disguise(seed, adsorbate, constrained):
    atoms = slab(adsorbate)
    if not constrained:
        atoms.set_constraint()
    other, rotation, order = disguised(atoms, seed)
    _, layout = laid_out(other)
    assert layout.is_slab[0]
    assert np.array_equal(layout.adsorbate, order >= 12)
    assert order[layout.anchor[0]] == 12
    assert layout.normal[0] == pytest.approx(rotation[2])


def test_vacuum_may_lie_along_any_axis_or_face_down():
    atoms = slab("O")
    sideways = Atoms(atoms.numbers, atoms.positions, cell=atoms.cell[[2, 0, 1]], pbc=True)
    upside_down = atoms.copy()
    upside_down.positions[:, 2] *= -1
    without_third_vector = atoms.copy()
    without_third_vector.pbc[2], without_third_vector.cell[2] = False, 0
    _, layout = laid_out(sideways, upside_down, without_third_vector)
    assert layout.normal == pytest.approx(np.array([[0, 0, 1], [0, 0, -1], [0, 0, 1]]))
    assert layout.anchor.tolist() == [12, 12, 12]


def test_molecules_and_bulks_are_not_slabs():
    _, layout = laid_out(molecule("H2O"), molecule("CO", vacuum=8, pbc=True), bulk("Pt"), slab())
    assert layout.dimensions.tolist() == [0, 0, 3, 2]
    assert not layout.adsorbate.any()


@pytest.mark.parametrize(
    "support",
    [
        surface(bulk("MgO", "rocksalt", a=4.2, cubic=True), (1, 0, 0), 2, vacuum=10),
        mx2("MoS2", size=(2, 2, 1), vacuum=10),
        graphene(size=(3, 3, 1), vacuum=10),
    ],
    ids=["MgO", "MoS2", "graphene"],
)
def test_a_compounds_own_light_atoms_are_not_its_adsorbate(support):
    covered = support.copy()
    covered.info = {}
    add_adsorbate(covered, MOLECULES["OH"], 2.0, (0, 0))
    _, layout = laid_out(support, covered)
    assert np.flatnonzero(layout.adsorbate).tolist() == [2 * len(support), 2 * len(support) + 1]
