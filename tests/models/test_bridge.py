"""Symmetries hold for any weights; the tests use the shipped ones, which move atoms by a realistic amount."""

from dataclasses import replace

import numpy as np
import pytest
from ase.build import fcc100
from hypothesis import given
from hypothesis import strategies as st

from storehouse.models.files import shipped, shipped_path
from storehouse.models.loading import load_bridge, new_bridge
from storehouse.models.settings import PRESETS
from tests.helpers import batch_of, disguised, slab


def alloy():
    atoms = slab("CH3", "ontop", height=2.1)
    atoms.numbers[[1, 6, 10]] = 29
    return atoms


# Ideal lattices and upright molecules are the hard cases: neighbours and directions are tied.
STARTS = [
    slab("OH", "bridge"),
    slab("OH", "ontop", height=2.0),
    slab("H"),
    slab(),
    alloy(),
    slab("O", "hollow", build=fcc100),
]


@pytest.fixture(scope="module")
def bridge():
    return load_bridge(shipped("bridge"))


def moves(bridge, *images, **options):
    batch = batch_of(*images)
    return bridge.generate(batch, **options) - batch.positions


@given(st.integers(0, 2**32), st.sampled_from(STARTS))
def test_rotating_shifting_reordering_and_rewrapping_change_the_result_alike(bridge, seed, start):
    other, rotation, order = disguised(start, seed)
    expected = moves(bridge, start)
    assert np.abs(expected).max() > 0.005
    assert moves(bridge, other) == pytest.approx(expected[order] @ rotation, abs=1e-4)


def test_a_mirrored_start_gives_the_mirrored_result(bridge):
    start, mirrored = STARTS[0], STARTS[0].copy()
    mirrored.positions, mirrored.cell = start.positions * [-1, 1, 1], start.cell.array * [-1, 1, 1]
    assert moves(bridge, mirrored) == pytest.approx(moves(bridge, start) * [-1, 1, 1], abs=1e-4)


def test_a_supercell_gives_the_repeated_result(bridge):
    start = slab("O")
    assert moves(bridge, start.repeat((2, 1, 1))) == pytest.approx(np.tile(moves(bridge, start), (2, 1)), abs=1e-4)


@pytest.mark.parametrize("noise", [0.0, 1.0])
def test_a_result_does_not_depend_on_its_batch(bridge, noise):
    images = STARTS * 40  # several passes through the network
    together = moves(bridge, *images, noise=noise, seeds=list(range(len(STARTS))) * 40)
    alone = [moves(bridge, start, noise=noise, seeds=[seed]) for seed, start in enumerate(STARTS)]
    assert together == pytest.approx(np.concatenate(alone * 40), abs=1e-5)


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("noise", [0.0, 1.0])
def test_fixed_atoms_keep_their_bits(preset, noise):
    pinned, frozen = slab("OH", "ontop"), slab("OH")
    pinned.constraints[0].index = np.append(pinned.constraints[0].index, 13)
    frozen.constraints[0].index = np.arange(len(frozen))
    batch = batch_of(disguised(STARTS[0], 1)[0], frozen, pinned)
    bridge = new_bridge(replace(PRESETS[preset][0], width=16), seed=0)
    positions = bridge.generate(batch, noise=noise, seeds=[0, 1, 2])
    assert positions[batch.fixed].tobytes() == batch.positions[batch.fixed].tobytes()
    assert (positions[~batch.fixed] != batch.positions[~batch.fixed]).any(axis=1).all()


def test_more_noise_spreads_the_samples_further(bridge):
    def spread(noise):
        return moves(bridge, *[STARTS[0]] * 30, noise=noise, seeds=range(30)).reshape(30, -1).std(axis=0).mean()

    assert spread(0.0) < 1e-6 < 1e-3 < spread(0.5) < spread(1.0)


def test_the_shipped_weights_are_small():
    assert max(shipped_path(kind).stat().st_size for kind in ("bridge", "sites")) <= 5_000_000
