from itertools import product
from unittest.mock import patch

import numpy as np
import pytest
import torch
from ase import Atoms
from ase.geometry import minkowski_reduce
from ase.neighborlist import neighbor_list
from hypothesis import given
from hypothesis import strategies as st

from storehouse.geometry import edges
from storehouse.geometry.lattice import dmae, minimum_image
from storehouse.geometry.neighbours import nearest_neighbours
from storehouse.geometry.resident import Resident
from tests.helpers import batch_of, disguised, slab

seeds = st.integers(0, 2**32)
periodicities = st.tuples(st.booleans(), st.booleans(), st.booleans())


def skewed(rng, pbc, count=5):
    """A small cell in a far from shortest basis."""
    cell = np.diag(rng.uniform(2.5, 6, 3)) + rng.uniform(-1, 1, (3, 3))
    shear = np.eye(3) + np.triu(rng.integers(-3, 4, (3, 3)), 1)
    return Atoms(f"Pt{count}", rng.uniform(-4, 4, (count, 3)), cell=shear @ cell, pbc=pbc)


@given(seeds, periodicities)
def test_minimum_image_matches_a_full_search(seed, pbc):
    rng = np.random.default_rng(seed)
    atoms, vectors = skewed(rng, pbc), rng.uniform(-15, 15, (20, 3))
    basis, _ = minkowski_reduce(atoms.cell, pbc)
    shifts = np.array(list(product(*(range(-25, 26) if periodic else [0] for periodic in pbc)))) @ basis
    expected = np.array([v + shifts[np.linalg.norm(v + shifts, axis=1).argmin()] for v in vectors])
    assert minimum_image(vectors, batch_of(atoms)[0]) == pytest.approx(expected, abs=1e-8)


@given(seeds, periodicities)
def test_neighbours_match_ase(seed, pbc):
    atoms = skewed(np.random.default_rng(seed), pbc)
    found = nearest_neighbours(batch_of(slab(), atoms), np.arange(12, 17), 30, 7.0)
    centres, distances = neighbor_list("id", atoms, 7.0)
    for atom in range(5):
        expected = np.sort(np.append(distances[centres == atom], [7.0] * 30))[:30]
        assert found.distances[atom] == pytest.approx(expected)
    assert (found.atoms >= 12).all()
    assert np.linalg.norm(found.vectors, axis=2) == pytest.approx(found.distances)


rooms = st.sampled_from([1, 2**30])


@given(seeds, periodicities, rooms)
def test_edges_match_ase(seed, pbc, room):
    atoms = skewed(np.random.default_rng(seed), pbc)
    part = Resident.of(batch_of(slab(), slab("O"), atoms), "cpu").take(np.array([2]))
    with patch.object(edges, "room", lambda device: room):
        centres, others, shifts, vectors = (each.numpy() for each in edges.edges_within(part, 5.0))

    def listed(*columns):
        return sorted(map(tuple, np.column_stack(columns).round(6).tolist()))

    assert listed(centres, others, vectors) == listed(*neighbor_list("ijD", atoms, 5.0))
    assert atoms.positions[others] + shifts - atoms.positions[centres] == pytest.approx(vectors)
    assert np.array_equal(*np.split(vectors * np.repeat([1, -1], len(vectors) // 2)[:, None], 2))


@given(seeds, periodicities, rooms)
def test_tensors_find_the_neighbours_that_the_compiled_loop_finds(seed, pbc, room):
    rng = np.random.default_rng(seed)
    batch = batch_of(skewed(rng, pbc), Atoms("H"), skewed(rng, True, 9))
    centres = np.flatnonzero(rng.random(15) < 0.7)
    with patch.object(edges, "room", lambda device: room):
        found = edges.nearest_by_tensors(Resident.of(batch, "cpu"), torch.tensor(centres), 17, 6.0)
    expected = nearest_neighbours(batch, centres, 17, 6.0)
    assert found[2].numpy() == pytest.approx(expected.distances)
    assert np.array_equal(found[0], expected.atoms)
    # An atom's own images come in equally distant pairs, in either order.
    is_other = expected.atoms != centres[:, None]
    assert found[1].numpy()[is_other] == pytest.approx(expected.vectors[is_other])


@given(seeds)
def test_dmae_is_the_papers_mean_over_all_pairs(seed):
    first, second = slab("OH"), slab("OH")
    second.rattle(0.3, seed=seed % 2**31)
    expected = np.abs(first.get_all_distances(mic=True) - second.get_all_distances(mic=True)).mean()
    second, _, order = disguised(second, seed)
    assert dmae(*batch_of(first[order], second)) == pytest.approx(expected)
