import numpy as np
import pytest
from ase import Atoms
from ase.cluster import Decahedron, Icosahedron, Octahedron
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from storehouse.errors import InputError
from storehouse.evolver import moves
from storehouse.geometry.clusters import System, isolated, survey
from storehouse.geometry.lattice import distance_matrix
from storehouse.geometry.superposition import ALIKE, SAME, Outline, misfit
from tests.helpers import batch_of, disguised, slab


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("lj38", "LJ38"),
        (" LJ 38", "LJ38"),
        ("Ni6Pt13", "Pt13Ni6"),
        ("Au₂₀", "Au20"),
        ("AuAg12", "Ag12Au"),
        ("Au10Au3", "Au13"),
    ],
)
def test_a_system_has_one_name(typed, name):
    assert System.named(typed).name == name


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("au20", "not a cluster's formula"),
        ("Xx5", "not an element"),
        ("Au", "not 1"),
        ("Au999999999", "2 to 1,000"),
        ("", "formula"),
    ],
)
def test_a_bad_system_is_refused(typed, cause):
    with pytest.raises(InputError, match=cause):
        System.named(typed)


def fit(numbers, first, second, tolerance=SAME):
    return misfit(Outline.of(numbers[0], first, 2.7), Outline.of(numbers[1], second, 2.7).points, tolerance)


@given(st.integers(0, 10**6), st.sampled_from(["Au2", "Au3", "Au7", "Pt9Ni4", "Au38", "Pt20Ni20Cu15"]))
def test_a_cluster_matches_itself_however_it_is_turned_mirrored_ordered_and_scaled(seed, name):
    system, rng = System.named(name), np.random.default_rng(seed)
    make = (moves.symmetric_seed, moves.planar_seed, moves.random_seed, moves.cage_seed)[seed % 4]
    points, order = make(system.radii(), rng), rng.permutation(len(system))
    other = (points + rng.uniform(-0.02, 0.02, points.shape))[order] @ Rotation.random(rng=rng).as_matrix()
    assert fit((system.numbers, system.numbers[order]), points, other * rng.choice([-1.05, 0.97]) + 9) < 0.04


def test_clusters_with_the_same_distances_are_told_apart():
    first, second = (np.outer(marks, [2.7, 0, 0]) for marks in ([0, 1, 4, 10, 12, 17], [0, 1, 8, 11, 13, 17]))
    assert np.allclose(*(np.sort(np.abs(line[:, 0, None] - line[:, 0]).ravel()) for line in (first, second)))
    assert fit([np.full(6, 79)] * 2, first, second, ALIKE) == np.inf


def test_where_the_elements_sit_matters():
    points = Icosahedron("Pt", 2).positions
    apart = np.argsort(np.linalg.norm(points[1:] - points[1], axis=1)) + 1

    def nickel_at(*atoms):
        return np.where(np.isin(range(13), atoms), 28, 78)

    assert fit((nickel_at(1, apart[1]), nickel_at(1, apart[2])), points, points) < 1e-6
    assert fit((nickel_at(1, apart[1]), nickel_at(1, apart[-1])), points, points, ALIKE) == np.inf


def test_the_survey_tells_motifs_and_shapes():
    radii, rng = np.full(55, 1.36), np.random.default_rng(0)
    packings = Octahedron("Au", 5, 2), Decahedron("Au", 3, 1, 0), Icosahedron("Au", 3)
    assert [survey(atoms.positions, radii[: len(atoms)]).fivefold for atoms in packings] == [0, 2, 24]
    seeds = (make(radii[:24], rng) for make in (moves.planar_seed, moves.cage_seed, moves.random_seed))
    assert [survey(points, radii[:24]).shape for points in seeds] == ["planar", "cage", "compact"]


@given(st.integers(0, 10**6))
def test_a_cluster_across_the_cell_faces_is_put_together(seed):
    atoms = Icosahedron("Au", 2)
    atoms.set_cell([[16, 0, 0], [7, 15, 0], [0, 2, 17]])
    atoms.pbc = True
    scattered, _, order = disguised(atoms, seed)
    whole = isolated(batch_of(scattered)[0])
    assert distance_matrix(whole) == pytest.approx(atoms[order].get_all_distances())


def test_a_slab_is_no_cluster():
    with pytest.raises(InputError, match="no cluster"):
        isolated(batch_of(slab())[0])


def test_argon_is_reduced_only_at_reduced_distances():
    assert [System.of(batch_of(Atoms("Ar2", [(0, 0, 0), (0, 0, r)]))[0]).name for r in (1.1, 3.8)] == ["LJ2", "Ar2"]
